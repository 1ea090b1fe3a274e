// The state of the one launch in progress, and the way from it back to Python.
//
// A launch runs on stacks of its own. So it can be left at any depth: for a moment, to let Python
// see a Ctrl-C, or for good, to report a fault.

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;

void *malloc(__SIZE_TYPE__);
void *realloc(void *, __SIZE_TYPE__);
void free(void *);

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define AS(type, value) __builtin_bit_cast(type, value)
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 32 };

// Stands for a result that Metal leaves undefined: a NaN in every float type, and no small integer.
static const u64 UNDEFINED = 0x7FFD7FFD7FFD7FFD;

// A row of a kernel's table of objects: a buffer argument or a variable that pointers can reach.
typedef struct {
    u64 storage, size, place, writable, optional;
} Declaration;

typedef struct {
    u64 address, size, spare, displacement;
} Region;

typedef struct {
    void (*main)(void), (*setup)(void);
    Declaration *declarations;
    u64 object_count, argument_count, group_bytes, frame_bytes, stack_bytes, follows_pointers;
    void *tensor_places;
    u64 races, threads[3], group_size[3], region_count;
    u64 block_count;  // Those of a kernel that is counted. Else it is 0.
    u64 *visits;      // For each block, its runs by threads, by SIMD-groups and by groups.
    u8 *touched;      // For each region, the union of the `Access` bits that reached it.
    u64 arguments[];  // An address or a length for each argument, then the regions.
} Launch;

// One thread's part in a fault.
typedef struct {
    u64 site, group, thread, access;
} Party;

typedef struct {
    u64 object, address, offset, size, lowest, highest;
    Party culprit, other;
} Report;

typedef enum : u8 { NEW, READY, AT_COLLECTIVE, AT_BARRIER, DONE } State;

typedef struct {
    void *resume;
    u8 *stack, *frame;
    u32 site, operation, kind, width;  // Where it waits, and for what.
    u64 x, y, z, result;
} Thread;

Report emulator_report;

static Launch *launch;
static Thread threads[MOST_THREADS];
static State states[MOST_THREADS];
static u32 me, thread_count;  // The running thread, and the size of its group.
static u64 group;
static u64 idle_polls;  // Atomic reads since anything happened that could change their answer.

// Stacks

// Save the registers that a call preserves, leave this stack at `*from`, and go on at `to`.
#if defined(__x86_64__)
enum { SAVED_WORDS = 8, RETURN_WORD = 6 };
[[gnu::naked, gnu::noinline]] static void transfer(void **from, void *to) {
    __asm__("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
            "mov %rsp, (%rdi); mov %rsi, %rsp\n"
            "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
#elif defined(__aarch64__)
enum { SAVED_WORDS = 20, RETURN_WORD = 1 };
[[gnu::naked, gnu::noinline]] static void transfer(void **from, void *to) {
    __asm__("stp x29, x30, [sp, #-160]!\n stp x19, x20, [sp, #16]\n stp x21, x22, [sp, #32]\n"
            "stp x23, x24, [sp, #48]\n stp x25, x26, [sp, #64]\n stp x27, x28, [sp, #80]\n"
            "stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n stp d12, d13, [sp, #128]\n"
            "stp d14, d15, [sp, #144]\n mov x2, sp\n str x2, [x0]\n mov sp, x1\n"
            "ldp d14, d15, [sp, #144]\n ldp d12, d13, [sp, #128]\n ldp d10, d11, [sp, #112]\n"
            "ldp d8, d9, [sp, #96]\n ldp x27, x28, [sp, #80]\n ldp x25, x26, [sp, #64]\n"
            "ldp x23, x24, [sp, #48]\n ldp x21, x22, [sp, #32]\n ldp x19, x20, [sp, #16]\n"
            "ldp x29, x30, [sp], #160\n ret");
}
#else
#error "the emulator runs on x86-64 and arm64 only"
#endif

// A place to which `transfer` can go to call `entry`, which must never return.
static void *fresh_stack(u8 *top, void (*entry)(void)) {
    void **saved = (void **)((u64)top & -16) - SAVED_WORDS;
    saved[RETURN_WORD] = entry;
    return saved;
}

static void *python, *paused;
static Outcome outcome;

static void leave(Outcome why) {
    outcome = why;
    transfer(&paused, python);
}

static Party party(u32 thread, u32 site, u32 access) {
    return (Party){site, group, thread, access};
}

[[noreturn, gnu::cold]] static void fail(Outcome why, Party culprit) {
    emulator_report.culprit = culprit;
    leave(why);
    __builtin_unreachable();
}

// A block that launches reuse. It only grows, and keeps its content when it does.
typedef struct {
    void *start;
    u64 size;
} Store;

static void *reserve(Store *store, u64 size) {
    if (size > store->size) {
        void *grown = realloc(store->start, 2 * size);
        if (!grown) fail(OUTCOME_OUT_OF_MEMORY, party(me, 0, 0));
        *store = (Store){grown, 2 * size};
    }
    return store->start;
}
