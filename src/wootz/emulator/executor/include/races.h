// The race search: each access is compared with the records of its cells, then joins them.
//
// A cell keeps two accesses of each kind: the oldest that no later one has made redundant, and
// another. With two threads on record, at least one is not the thread that comes next.

// A read of group memory that nothing had written. It is reported only at the next barrier:
// until then another thread may write there, and a race with both lines says more.
static Report unwritten_read;
static bool has_unwritten_read;

typedef struct {
    u64 pointer;
    u8 *host;
    const u8 *value;  // What a plain store will write, if that is known.
    u64 size;
    u32 site, access;
} Touch;

static Report describe(u64 pointer, u64 size);

INLINE bool is_atomic(u32 kind) { return kind == ATOMIC_WRITES || kind == ATOMIC_READS; }

[[noreturn, gnu::cold]] static void race(Touch touch, u64 offset, Record earlier, u32 kind) {
    u32 access = (kind < READS ? ACCESS_WRITE : ACCESS_READ) | is_atomic(kind) * ACCESS_ATOMIC;
    emulator_report = describe(touch.pointer + offset / touch.size * touch.size, touch.size);
    emulator_report.other = (Party){earlier.site, group_at(earlier.time), earlier.thread, access};
    fail(OUTCOME_RACE, party(me, touch.site, touch.access));
}

// What comes later and races with a record races with this access too, if the record is before it.
INLINE void remember(Page *page, u32 kind, u64 cell, Record new, Space space) {
    Record **planes = page->planes + kind;
    if (!planes[0]) planes[0] = new_plane(page->shift);
    Record *first = &planes[0][cell];
    if (happens_before(*first, space)) {
        *first = new;
        return;
    }
    if (!planes[1]) planes[1] = new_plane(page->shift);
    // Two SIMD-groups on record are better than two lanes of one.
    Record *second = &planes[1][cell];
    if (new.thread / LANES != first->thread / LANES || happens_before(*second, space))
        *second = new;
}

// Gives whether the cell has a record of this kind from the running group.
INLINE bool compare(Page *page, u32 kind, u64 cell, Touch touch, u64 offset, Space space) {
    Record **planes = page->planes + kind;
    bool recent = false;
    for (u32 k = 0; k < 2 && planes[k]; k++) {
        Record earlier = planes[k][cell];
        recent |= earlier.time >= group_start;
        if ((touch.access & ACCESS_ATOMIC && is_atomic(kind)) || happens_before(earlier, space))
            continue;
        bool same_value = kind == WRITES && touch.value &&
                          !__builtin_memcmp(touch.host + offset, touch.value + offset,
                                            1 << page->shift);
        if (!same_value) race(touch, offset, earlier, kind);
    }
    return recent;
}

// Gives whether the running group has written the cell.
INLINE bool visit(Page *page, u64 cell, Touch touch, u64 offset, Space space) {
    bool writes = touch.access & ACCESS_WRITE, atomic = touch.access & ACCESS_ATOMIC;
    bool written = compare(page, WRITES, cell, touch, offset, space);
    written |= compare(page, ATOMIC_WRITES, cell, touch, offset, space);
    if (writes) {
        compare(page, READS, cell, touch, offset, space);
        compare(page, ATOMIC_READS, cell, touch, offset, space);
    }
    u32 kind = writes ? (atomic ? ATOMIC_WRITES : WRITES) : (atomic ? ATOMIC_READS : READS);
    remember(page, kind, cell, (Record){touch.site, me, now}, space);
    return written;
}

// `recent` holds the page that the last access to the same object used.
static bool needs_every_byte;

INLINE void watch(Touch touch, Space space, Page **recent) {
    u64 shift = __builtin_ctzll((u64)touch.host | touch.size | 16);
    bool some = false, all = true;
    Page *page = *recent;
    for (u64 offset = 0; offset < touch.size; offset += 1 << page->shift) {
        u64 address = (u64)touch.host + offset;
        if (!page || page->number != address / PAGE_BYTES || page->shift > shift)
            page = *recent = shadow_page(address / PAGE_BYTES, shift);
        bool found = visit(page, address % PAGE_BYTES >> page->shift, touch, offset, space);
        some |= found, all &= found;
    }
    // One written byte is enough: structs and three-lane vectors are read with their padding.
    bool written = needs_every_byte ? all : some;
    if (space == GROUP_MEMORY && touch.access & ACCESS_READ && !written && !has_unwritten_read) {
        has_unwritten_read = true;
        unwritten_read = describe(touch.pointer, touch.size);
        unwritten_read.culprit = party(me, touch.site, touch.access);
    }
}

static void report_unwritten_read(void) {
    if (!has_unwritten_read) return;
    emulator_report = unwritten_read;
    fail(OUTCOME_UNWRITTEN_READ, unwritten_read.culprit);
}
