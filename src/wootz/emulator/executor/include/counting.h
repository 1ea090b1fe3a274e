// Counts the runs of each block, for a kernel that was built to be counted.
//
// A SIMD-group issues an instruction once for all of its active lanes. So it is taken to run a block
// as often as its busiest lane does, and so is a group.

static Store visit_store;

void emulator_visit(u32 block) { ((u64 *)visit_store.start)[block * thread_count + me]++; }

static void clear_visits(void) {
    u64 size = launch->block_count * thread_count * sizeof(u64);
    if (size) __builtin_memset(reserve(&visit_store, size), 0, size);
}

static void total_visits(void) {
    for (u64 block = 0; block < launch->block_count; block++) {
        u64 *own = (u64 *)visit_store.start + block * thread_count, in_group = 0;
        for (u32 base = 0; base < thread_count; base += LANES) {
            u64 most = 0;
            for (u32 t = base; t < MIN(base + LANES, thread_count); t++) {
                launch->visits[3 * block] += own[t];
                most = MAX(most, own[t]);
            }
            launch->visits[3 * block + 1] += most;
            in_group = MAX(in_group, most);
        }
        launch->visits[3 * block + 2] += in_group;
    }
}
