// Every load and store of a kernel comes through here.
//
// The top 16 bits of a kernel's pointer number the object from which it was derived, so an index
// that runs from one array into the next is still out of bounds. Number 0 marks a GPU address that
// the kernel read from memory, which may point into any region of the launch.

typedef struct {
    u64 start, size;  // The pointers that are inside it.
    u64 origin;       // The pointer to its element 0.
    u64 host;         // Where `start` is kept; for a thread's variable, the offset in its frame.
    u8 *touched;
    Page *recent;
    u8 storage;
    bool writable, watched;
    u64 spare;
} Object;

u64 emulator_arguments[MOST_ARGUMENTS];

static Store object_store, group_store;
static Object *objects;
static u64 group_bytes;
static u8 untracked;

static Region *regions(void) { return (Region *)(launch->arguments + launch->argument_count); }

// The region that holds an address, or else one that ends there, as an object.
static Object region_at(u64 address, u64 tag) {
    Object object = {tag | address, 0, tag | address, address, &untracked};
    for (u64 k = 0; k < launch->region_count; k++) {
        Region region = regions()[k];
        if (address - region.address > region.size) continue;
        object.start = tag | region.address;
        object.host = region.address + region.displacement;
        object.size = region.size;
        object.spare = region.spare;
        object.touched = &launch->touched[k];
        if (address - region.address < region.size) break;
    }
    return object;
}

// Memory that nothing can write has no races.
static bool may_be_written(Object *object) {
    for (Object *other = objects + 1; other <= objects + launch->argument_count; other++)
        if (other->storage == STORAGE_BUFFER && other->writable &&
            other->host < object->host + object->size && object->host < other->host + other->size)
            return true;
    return launch->follows_pointers;
}

static void place_objects(void) {
    objects = reserve(&object_store, launch->object_count * sizeof(Object));
    objects[0] = (Object){};
    group_bytes = launch->group_bytes;
    for (u64 k = 1; k < launch->object_count; k++) {
        Declaration declared = launch->declarations[k - 1];
        u64 tag = k << TAG_SHIFT, start = tag | VARIABLE_START;
        Object *object = &objects[k];
        *object = (Object){start, declared.size, start, declared.place, &untracked};
        if (declared.storage == STORAGE_BUFFER) {
            *object = region_at(launch->arguments[k - 1], tag);
        } else if (k <= launch->argument_count) {
            object->host = group_bytes += -group_bytes % 16;
            group_bytes += object->size = launch->arguments[k - 1];
        }
        object->storage = declared.storage;
        object->writable = declared.writable;
        if (k <= launch->argument_count) emulator_arguments[k - 1] = object->origin;
    }
    u8 *group_memory = reserve(&group_store, group_bytes + 1);
    for (Object *object = objects + 1; object < objects + launch->object_count; object++) {
        if (object->storage == STORAGE_GROUP) object->host += (u64)group_memory;
        object->watched = launch->races && (object->storage == STORAGE_BUFFER
                                                ? may_be_written(object)
                                                : object->storage == STORAGE_GROUP);
    }
}

static Report describe(u64 pointer, u64 size) {
    u64 tag = pointer >> TAG_SHIFT;
    Object *object = &objects[tag < launch->object_count ? tag : 0];
    u64 lowest = object->start - object->origin;
    return (Report){object - objects, pointer, pointer - object->origin, size,
                    lowest,           lowest + object->size};
}

[[noreturn, gnu::cold]] static void refuse(Outcome why, u64 pointer, u64 size, Party culprit) {
    emulator_report = describe(pointer, size);
    fail(why, culprit);
}

INLINE bool holds(Object *object, u64 pointer, u64 size) {
    u64 offset = pointer - object->start;
    return offset < object->size && size <= object->size - offset;
}

// Find the object for an access that its pointer's own does not hold. It becomes object 0.
[[gnu::cold]] static Object *search(u64 pointer, u64 size, Party culprit) {
    static u8 garbage[LARGEST_VALUE];
    u64 tag = pointer >> TAG_SHIFT;
    if (tag == 0) {
        objects[0] = region_at(pointer, 0);
        objects[0].origin = objects[0].start;
        objects[0].writable = true;
        objects[0].watched = launch->races;
    } else if (tag <= launch->argument_count && launch->declarations[tag - 1].optional &&
               !launch->arguments[tag - 1]) {
        // Apple's own kernels read buffers that a function constant has left out, to no effect.
        __builtin_memset(garbage, 0xFF, sizeof garbage);
        objects[0] = (Object){pointer, sizeof garbage, pointer, (u64)garbage, &untracked};
    }
    if (!holds(&objects[0], pointer, size)) refuse(OUTCOME_OUT_OF_BOUNDS, pointer, size, culprit);
    return &objects[0];
}

// Check an access, and give the host's address for it.
INLINE u8 *reach(u64 pointer, u64 size, u32 alignment, u32 site, u32 access, const u8 *value) {
    u64 tag = pointer >> TAG_SHIFT;
    Object *object = &objects[tag < launch->object_count ? tag : 0];
    bool overhangs = access & ACCESS_ATOMIC && object->spare >= size && holds(object, pointer, 1);
    if (!holds(object, pointer, size) && !overhangs) object = search(pointer, size, party(me, site, access));
    if (pointer & (alignment - 1))
        refuse(OUTCOME_MISALIGNED, pointer, alignment, party(me, site, access));
    if (access & ACCESS_WRITE && !object->writable)
        refuse(OUTCOME_READ_ONLY, pointer, size, party(me, site, access));
    u8 *host = (u8 *)(object->host + (pointer - object->start));
    if (object->storage == STORAGE_THREAD) return host + (u64)threads[me].frame;
    *object->touched |= access;
    if (object->watched) {
        Touch touch = {pointer, host, value, size, site, access};
        if (object->storage == STORAGE_GROUP) watch(touch, GROUP_MEMORY, &object->recent);
        else watch(touch, DEVICE_MEMORY, &object->recent);
    }
    return host;
}

// The kernel itself reads from the address that this gives.
u8 *emulator_load(u32 site, u64 pointer, u64 size, u32 alignment) {
    return reach(pointer, size, alignment, site, ACCESS_READ, nullptr);
}

// A load that only lets one lane of a vector be replaced: the others need not have been written.
u8 *emulator_load_for_update(u32 site, u64 pointer, u64 size, u32 alignment) {
    bool before = has_unwritten_read;
    u8 *host = emulator_load(site, pointer, size, alignment);
    has_unwritten_read = before;
    return host;
}

// A load that a compiler has made of several, each of which the author wrote.
u8 *emulator_load_joined(u32 site, u64 pointer, u64 size, u32 alignment) {
    needs_every_byte = true;
    u8 *host = emulator_load(site, pointer, size, alignment);
    needs_every_byte = false;
    return host;
}

void emulator_store(u32 site, u64 pointer, u64 size, u32 alignment, const u8 *value) {
    u8 *host = reach(pointer, size, alignment, site, ACCESS_WRITE, value);
    if (size == 4) __builtin_memmove(host, value, 4);
    else __builtin_memmove(host, value, size);
}

void emulator_copy(u32 site, u64 to, u64 from, u64 size) {
    if (size) emulator_store(site, to, size, 1, emulator_load(site, from, size, 1));
}

void emulator_fill(u32 site, u64 pointer, u32 byte, u64 size) {
    u8 value[256];
    __builtin_memset(value, byte, sizeof value);
    for (u64 done = 0; done < size; done += sizeof value)
        emulator_store(site, pointer + done, MIN(size - done, sizeof value), 1, value);
}
