// The scheduler. Groups run in turn, and each thread of a group runs until it must wait.
//
// A thread that waits keeps a stack; one that ends hands its stack straight to the next. Sites are
// numbered so that the lanes at the lowest one are always those that have to catch up (see
// `convergence.py`), and so those are the lanes that a SIMD-group operation finds active.

enum { FUEL = 1 << 16, SCHEDULER_STACK_BYTES = 1 << 17 };

u32 emulator_builtins[BUILTIN_COUNT][3];

static void *scheduler;
static u32 fuel;  // Loop iterations and thread starts until Python gets a turn.
static u32 next_position[3];

static u8 *stacks[MOST_THREADS], *idle_stacks[MOST_THREADS];
static u32 stack_count, idle_count;
static u64 stack_size;

// Stacks are kept between launches while they are large enough.
static void prepare_stacks(void) {
    u64 needed = launch->stack_bytes + launch->frame_bytes;
    if (needed > stack_size) {
        while (stack_count) free(stacks[--stack_count]);
        stack_size = needed + needed / 4;
    }
    __builtin_memcpy(idle_stacks, stacks, stack_count * sizeof(u8 *));
    idle_count = stack_count;
}

static u8 *take_stack(void) {
    if (idle_count) return idle_stacks[--idle_count];
    if (!(stacks[stack_count] = malloc(stack_size))) fail(OUTCOME_OUT_OF_MEMORY, party(me, 0, 0));
    return stacks[stack_count++];
}

static void burn_fuel(void) {
    if (--fuel) return;
    fuel = FUEL;
    leave(OUTCOME_PAUSED);
}

// What a running thread does

static void wait_as(State state) {
    states[me] = state;
    transfer(&threads[me].resume, scheduler);
}

static void set_builtin(Builtin builtin, u32 axis, u32 value) {
    emulator_builtins[builtin][axis] = value;
}

// Threads start in order, so their position is a counter.
static void start_thread(void) {
    u32 *size = emulator_builtins[BUILTIN_THREADS_PER_THREADGROUP];
    for (u32 axis = 0; axis < 3; axis++) {
        u32 corner = emulator_builtins[BUILTIN_THREADGROUP_POSITION_IN_GRID][axis];
        set_builtin(BUILTIN_THREAD_POSITION_IN_THREADGROUP, axis, next_position[axis]);
        set_builtin(BUILTIN_THREAD_POSITION_IN_GRID, axis,
                    corner * launch->group_size[axis] + next_position[axis]);
    }
    for (u32 axis = 0; axis < 3 && ++next_position[axis] == size[axis]; axis++)
        next_position[axis] = 0;
    set_builtin(BUILTIN_THREAD_INDEX_IN_THREADGROUP, 0, me);
    set_builtin(BUILTIN_THREAD_INDEX_IN_SIMDGROUP, 0, me % LANES);
    set_builtin(BUILTIN_SIMDGROUP_INDEX_IN_THREADGROUP, 0, me / LANES);
    set_builtin(BUILTIN_THREAD_INDEX_IN_QUADGROUP, 0, me % 4);
    set_builtin(BUILTIN_QUADGROUP_INDEX_IN_THREADGROUP, 0, me / 4);
    if (launch->frame_bytes) __builtin_memset(threads[me].frame, 0xFF, launch->frame_bytes);
    states[me] = READY;
    idle_polls = 0;
    burn_fuel();
}

static void run_threads(void) {
    u8 *stack = threads[me].stack, *frame = threads[me].frame;
    for (;; threads[++me].frame = frame) {
        start_thread();
        if (group == 0 && me == 0) launch->setup();
        launch->main();
        states[me] = DONE;
        if (me + 1 == thread_count || states[me + 1] != NEW) break;
    }
    idle_stacks[idle_count++] = stack;
    wait_as(DONE);
}

// Each iteration of a loop calls this, so that no thread can keep the others, or Python, waiting.
void emulator_iterate(void) {
    burn_fuel();
    if (fuel == FUEL) wait_as(READY);
}

u64 emulator_collective(u32 site, Collective operation, Kind kind, u32 width, u64 x, u64 y, u64 z) {
    Thread *self = &threads[me];
    self->site = site, self->operation = operation, self->kind = kind, self->width = width;
    self->x = x, self->y = y, self->z = z;
    wait_as(AT_COLLECTIVE);
    return self->result;
}

// Stands for `emulator_iterate` in a loop whose lanes must go round together.
void emulator_converge(u32 site) {
    burn_fuel();
    emulator_collective(site, COLLECTIVE_CONVERGE, 0, LANES, 0, 0, 0);
}

void emulator_barrier(u32 site, u32 flags) {
    threads[me].site = site;
    threads[me].x = flags;
    wait_as(AT_BARRIER);
}

u32 emulator_lane(void) { return me % LANES; }

void emulator_trap(u32 site) { fail(OUTCOME_TRAP, party(me, site, 0)); }

// What the scheduler does

static void resume(u32 thread) {
    Thread *self = &threads[me = thread];
    if (states[me] == NEW) {
        self->stack = take_stack();
        self->frame = self->stack + stack_size - launch->frame_bytes;
        self->resume = fresh_stack(self->frame, run_threads);
    }
    transfer(&scheduler, self->resume);
}

// Run a SIMD-group until it ends or reaches a barrier. Gives false if it only let others go first.
static bool advance(u32 base) {
    u32 end = MIN(base + LANES, thread_count);
    for (u32 turn = 0; turn < FUEL; turn++) {
        u32 lowest = -1, mask = 0;
        bool polling = false;
        for (u32 t = base; t < end; t++) {
            if (states[t] <= READY) resume(t);
            polling |= states[t] == READY;
            if (states[t] == DONE || threads[t].site > lowest) continue;
            if (threads[t].site < lowest) lowest = threads[t].site, mask = 0;
            mask |= 1u << (t - base);
        }
        if (polling) return false;
        if (!mask || states[base + __builtin_ctz(mask)] == AT_BARRIER) return true;
        u32 width = threads[base + __builtin_ctz(mask)].width;
        for (u32 lane = 0; lane < LANES; lane += width) {
            u32 part = mask >> lane & -1u >> (LANES - width);
            if (part) cooperate(base + lane, part);
        }
        EACH_ACTIVE(lane, mask) states[base + lane] = READY;
    }
    return false;
}

// Let every thread through the barrier at which they wait. Gives false if all have ended.
static bool pass_barrier(void) {
    u32 first = 0;
    while (first < thread_count && states[first] != AT_BARRIER) first++;
    if (first == thread_count) return false;
    u32 site = threads[first].site;
    for (u32 t = 0; t < thread_count; t++) {
        // Apple silicon stops counting a thread that has ended. MSL does not promise that.
        if (states[t] == DONE && !launch->races) continue;
        if (states[t] == DONE || threads[t].site != site) {
            emulator_report.other = party(t, states[t] == DONE ? 0 : threads[t].site, 0);
            fail(OUTCOME_DIVERGENT_BARRIER, party(first, site, 0));
        }
        states[t] = READY;
    }
    order_group_barrier(threads[first].x);
    idle_polls = 0;
    return true;
}

static void run_group(void) {
    u64 rest = group;
    thread_count = 1;
    for (u32 axis = 0; axis < 3; axis++) {
        u64 count = emulator_builtins[BUILTIN_THREADGROUPS_PER_GRID][axis], position = rest % count;
        u64 whole = launch->group_size[axis];
        u32 size = MIN(whole, launch->threads[axis] - position * whole);
        set_builtin(BUILTIN_THREADGROUP_POSITION_IN_GRID, axis, position);
        set_builtin(BUILTIN_THREADS_PER_THREADGROUP, axis, size);
        next_position[axis] = 0;
        thread_count *= size;
        rest /= count;
    }
    set_builtin(BUILTIN_SIMDGROUPS_PER_THREADGROUP, 0, (thread_count + LANES - 1) / LANES);
    set_builtin(BUILTIN_QUADGROUPS_PER_THREADGROUP, 0, (thread_count + 3) / 4);
    __builtin_memset(states, NEW, thread_count);
    __builtin_memset(clocks, 0, thread_count * sizeof(Clocks));
    __builtin_memset(group_store.start, 0xFF, group_bytes);
    if (launch->races) order_new_group();
    clear_visits();
    do {
        for (bool quiescent = false; !quiescent;) {
            quiescent = true;
            for (u32 base = 0; base < thread_count; base += LANES) quiescent &= advance(base);
        }
        report_unwritten_read();
    } while (pass_barrier());
    total_visits();
}

static void run_grid(void) {
    u64 groups = 1, size = 1;
    for (u32 axis = 0; axis < 3; axis++) {
        u64 total = launch->threads[axis], whole = launch->group_size[axis];
        set_builtin(BUILTIN_THREADS_PER_GRID, axis, total);
        set_builtin(BUILTIN_GRID_SIZE, axis, total);
        set_builtin(BUILTIN_DISPATCH_THREADS_PER_THREADGROUP, axis, whole);
        set_builtin(BUILTIN_THREADGROUPS_PER_GRID, axis, (total + whole - 1) / whole);
        groups *= (total + whole - 1) / whole;
        size *= whole;
    }
    set_builtin(BUILTIN_DISPATCH_SIMDGROUPS_PER_THREADGROUP, 0, (size + LANES - 1) / LANES);
    set_builtin(BUILTIN_DISPATCH_QUADGROUPS_PER_THREADGROUP, 0, (size + 3) / 4);
    set_builtin(BUILTIN_THREADS_PER_SIMDGROUP, 0, LANES);
    set_builtin(BUILTIN_THREAD_EXECUTION_WIDTH, 0, LANES);
    place_objects();
    prepare_stacks();
    for (group = 0; group < groups; group++) run_group();
    leave(OUTCOME_FINISHED);
}

// What Python calls

Outcome emulator_resume(void) {
    transfer(&python, paused);
    if (outcome != OUTCOME_PAUSED) shadow_clear();
    return outcome;
}

// Begin a launch. One that was paused and never resumed is forgotten.
Outcome emulator_launch(Launch *request) {
    static u8 stack[SCHEDULER_STACK_BYTES];
    launch = request;
    fuel = FUEL;
    emulator_report = (Report){};
    has_unwritten_read = needs_every_byte = false;
    shadow_clear();
    paused = fresh_stack(stack + sizeof stack, run_grid);
    return emulator_resume();
}
