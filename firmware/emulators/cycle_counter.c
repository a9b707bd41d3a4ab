/* A plugin for QEMU that adds up the weights of the executed instructions, and the waits for flash
 * behind its caches. mcusplit/device/cycles writes its table and reads its log. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The part of QEMU's interface that all its versions share. Distributions ship no header for it. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*)(unsigned, void *), int,
                                          void *);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *,
                                      void (*)(unsigned, uint32_t, uint64_t, void *), int, int,
                                      void *);
enum {
    NO_REGISTERS = 0,
    ANY_ACCESS = 3
};

int qemu_plugin_version = PLUGIN_VERSION;

enum {
    NONE,
    READS,
    STORES,
    STARTS
}; /* The first of Mark, in program.py. */

typedef struct {
    uint8_t in_line, as_target, refill, mark;
} entry_t;

/* The counts are since the record before. */
typedef struct {
    uint64_t mark, address, untimed, instructions, core, code_waits, constant_waits;
} record_t;

/* Instructions that run together. The cycles leave the first one out. */
typedef struct {
    uint32_t start, end, instructions, untimed, cycles;
    entry_t first, last;
} block_t;

/* A ring of the lines that are held, by their last use. Lines count from 1, as 0 closes the ring.
 */
typedef struct {
    struct {
        uint32_t older, newer;
        bool is_held;
    } *lines;
    uint32_t room, count;
} cache_t;

static entry_t *table;
static size_t entry_count;
static FILE *log_file;
static uint32_t table_origin, flash_origin, flash_bytes, wait_cycles, prefetched_wait_cycles;
static unsigned line_shift;
static cache_t constant_cache, own_code_cache, *code_cache;
static record_t counts;
static uint32_t next_address, refill, fetched_line;

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (memory == NULL) {
        abort();
    }
    return memory;
}

static void drop(cache_t *cache, uint32_t line) {
    cache->lines[cache->lines[line].older].newer = cache->lines[line].newer;
    cache->lines[cache->lines[line].newer].older = cache->lines[line].older;
    cache->lines[line].is_held = false;
    --cache->count;
}

static void shrink(cache_t *cache, uint32_t count) {
    while (cache->count > count) {
        drop(cache, cache->lines[0].newer);
    }
}

/* Returns whether the line was held. */
static bool use(cache_t *cache, uint32_t line) {
    if (cache->lines[0].older == line) {
        return true;
    }
    const bool was_held = cache->lines[line].is_held;
    if (was_held) {
        drop(cache, line);
    }
    const uint32_t newest = cache->lines[0].older;
    cache->lines[line].older = newest;
    cache->lines[line].newer = 0;
    cache->lines[line].is_held = true;
    cache->lines[newest].newer = cache->lines[0].older = line;
    ++cache->count;
    shrink(cache, cache->room);
    return was_held;
}

static bool is_in_flash(uint64_t address) {
    return address - flash_origin < flash_bytes;
}

static uint32_t line_of(uint64_t address) {
    return (uint32_t)((address - flash_origin) >> line_shift) + 1;
}

static void log_counts(uint64_t mark, uint64_t address) {
    counts.mark = mark;
    counts.address = address;
    if (fwrite(&counts, sizeof counts, 1, log_file) != 1) {
        perror("The log of cycles cannot be written");
        exit(EXIT_FAILURE);
    }
    memset(&counts, 0, sizeof counts);
}

static void fetch(const block_t *block, bool is_target) {
    const uint32_t first = line_of(block->start), last = line_of(block->end - 1);
    for (uint32_t line = first; line <= last; ++line) {
        if (line != fetched_line && !use(code_cache, line)) {
            counts.code_waits += is_target && line == first ? wait_cycles : prefetched_wait_cycles;
        }
        fetched_line = line;
    }
}

static void on_block(unsigned core, void *context) {
    const block_t *block = context;
    const bool is_target = block->start != next_address;
    (void)core;
    if (block->first.mark >= STARTS) {
        log_counts(block->first.mark, block->start);
        if (block->first.mark == STARTS) {
            shrink(&constant_cache, 0);
            shrink(code_cache, 0);
        }
    }
    counts.untimed += block->untimed;
    counts.instructions += block->instructions;
    counts.core += block->cycles;
    counts.core += is_target ? refill + block->first.as_target : block->first.in_line;
    if (wait_cycles > 0 && is_in_flash(block->start) && is_in_flash(block->end - 1)) {
        fetch(block, is_target);
    }
    next_address = block->end;
    refill = block->last.refill;
}

static void on_read(unsigned core, uint32_t access, uint64_t address, void *context) {
    (void)core, (void)access, (void)context;
    if (is_in_flash(address) && !use(&constant_cache, line_of(address))) {
        counts.constant_waits += wait_cycles;
    }
}

static void on_store(unsigned core, uint32_t access, uint64_t address, void *context) {
    (void)core, (void)access, (void)context;
    log_counts(STORES, address);
}

static void on_translation(uint64_t plugin, struct qemu_plugin_tb *translated) {
    block_t *block = allocate(1, sizeof *block);
    (void)plugin;
    block->instructions = (uint32_t)qemu_plugin_tb_n_insns(translated);
    for (size_t i = 0; i < block->instructions; ++i) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(translated, i);
        const uint32_t address = (uint32_t)qemu_plugin_insn_vaddr(instruction);
        const uint32_t index = (address - table_origin) / 2;
        const entry_t entry = index < entry_count ? table[index] : (entry_t){0, 0, 0, NONE};
        if (i == 0) {
            block->start = address;
            block->first = entry;
        } else {
            block->cycles += entry.in_line;
        }
        block->end = address + (uint32_t)qemu_plugin_insn_size(instruction);
        block->last = entry;
        block->untimed += entry.in_line == 0;
        if (entry.mark == STORES || (entry.mark == READS && wait_cycles > 0)) {
            qemu_plugin_register_vcpu_mem_cb(instruction, entry.mark == READS ? on_read : on_store,
                                             NO_REGISTERS, ANY_ACCESS, NULL);
        }
    }
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, NO_REGISTERS, block);
}

static const char *setting(int count, char **settings, const char *key) {
    const size_t length = strlen(key);
    for (int i = 0; i < count; ++i) {
        if (strncmp(settings[i], key, length) == 0 && settings[i][length] == '=') {
            return settings[i] + length + 1;
        }
    }
    abort();
}

static uint32_t number(int count, char **settings, const char *key) {
    return (uint32_t)strtoul(setting(count, settings, key), NULL, 10);
}

static bool read_table(const char *path) {
    FILE *file = fopen(path, "rb");
    if (file == NULL || fseek(file, 0, SEEK_END) != 0) {
        return false;
    }
    entry_count = (size_t)ftell(file) / sizeof *table;
    table = allocate(entry_count, sizeof *table);
    rewind(file);
    return fread(table, sizeof *table, entry_count, file) == entry_count && fclose(file) == 0;
}

static void make_cache(cache_t *cache, uint32_t bytes) {
    cache->lines = allocate((size_t)(flash_bytes >> line_shift) + 2, sizeof *cache->lines);
    cache->room = bytes >> line_shift;
}

int qemu_plugin_install(uint64_t plugin, const void *information, int count, char **settings) {
    (void)information;
    if (count == 0) { /* It is only being tried. */
        _Exit(EXIT_SUCCESS);
    }
    const uint32_t line_bytes = number(count, settings, "line_bytes");
    while (UINT32_C(1) << line_shift < line_bytes) {
        ++line_shift;
    }
    table_origin = number(count, settings, "table_origin");
    flash_origin = number(count, settings, "flash_origin");
    flash_bytes = number(count, settings, "flash_bytes");
    wait_cycles = number(count, settings, "wait_cycles");
    /* The next line is fetched while this one runs, which takes at least a cycle a word. */
    prefetched_wait_cycles = wait_cycles > line_bytes / 4 ? wait_cycles - line_bytes / 4 : 0;
    make_cache(&constant_cache, number(count, settings, "cache_bytes"));
    make_cache(&own_code_cache, number(count, settings, "code_cache_bytes"));
    code_cache = number(count, settings, "shares_cache") ? &constant_cache : &own_code_cache;
    log_file = fopen(setting(count, settings, "log"), "wb");
    if (log_file == NULL || !read_table(setting(count, settings, "table"))) {
        return -1;
    }
    setvbuf(log_file, NULL, _IONBF, 0);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return 0;
}
