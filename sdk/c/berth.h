/* berth.h: all that a Berth plugin in C needs. It uses no libc.
 *
 *   BERTH_MANIFEST("\"name\": \"idlest\", \"hooks\": [\"score\"], \"class\": \"pure\"")
 *
 *   BERTH_HOOK(score, n) {
 *     double *scores = berth_metric(BERTH_S("load"));
 *     for (uint32_t i = 0; i < n; i++) scores[i] = 1 - scores[i];
 *     return berth_answer_scores(scores);
 *   }
 *
 * `berth plugin build` compiles it. What these functions return is the caller's
 * to change, and lasts until the hook returns; what is allocated during
 * BERTH_CONFIGURE lasts for good. Columns have an element for each of the n
 * candidates. docs/abi.md says what each means.
 *
 * Compiled natively, for a unit test, hooks and the manifest are left out.
 */
#ifndef BERTH_H
#define BERTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text has no terminator. Its data is NULL if there is no such value. */
typedef struct {
  const char *data;
  uint32_t length;
} berth_text;

#define BERTH_S(literal) ((berth_text){"" literal, sizeof(literal) - 1})

typedef enum { BERTH_OK, BERTH_ABSTAIN, BERTH_REFUSE, BERTH_BAD_REQUEST, BERTH_FAILED } berth_status;
typedef enum { BERTH_RELEASED = 1, BERTH_EXPIRED, BERTH_REMOVED, BERTH_ABORTED } berth_cause;
typedef enum { BERTH_DEBUG, BERTH_INFO, BERTH_WARN, BERTH_ERROR } berth_level;
/* The columns whose elements are codes for texts. */
typedef enum { BERTH_LABEL = 6, BERTH_ID = 8, BERTH_SET = 10 } berth_coded;

#define BERTH_MISSING 0u          /* the code of a candidate that lacks the label */
#define BERTH_UNKNOWN 0xfffffffeu /* the code of text that no candidate has */
#define BERTH_NO_LIMIT 0xffffffffu

/* Candidate i has codes[offsets[i]] up to codes[offsets[i + 1]]. */
typedef struct {
  const uint32_t *offsets, *codes;
} berth_sets;

typedef struct {
  berth_text resource;
  int64_t milli;
} berth_demand;

typedef struct {
  uint32_t index, members;
} berth_pick;

typedef struct {
  berth_text name;
  uint32_t count;
} berth_role;

typedef struct {
  uint32_t role, index, members;
} berth_role_pick;

typedef enum { BERTH_NULL, BERTH_FALSE, BERTH_TRUE, BERTH_NUMBER, BERTH_STRING, BERTH_LIST, BERTH_OBJECT } berth_kind;

/* A JSON value that the host has parsed. One that is missing is BERTH_NULL. */
typedef struct {
  berth_kind kind;
  double number;      /* of BERTH_NUMBER; otherwise 0 */
  berth_text text;    /* of BERTH_STRING, with no escapes; otherwise its data is NULL */
  berth_text content; /* of a list or an object, for berth_next_item and berth_next_entry */
} berth_value;

#ifdef __wasm__
#define BERTH_IMPORT_(module, name) __attribute__((import_module(module), import_name(name)))
#define BERTH_EXPORT_(name) __attribute__((export_name(name)))
#else
#define BERTH_IMPORT_(module, name)
#define BERTH_EXPORT_(name) __attribute__((unused)) static inline
#endif

BERTH_IMPORT_("berth", "column") int32_t berth_column_(uint32_t, const char *, uint32_t, void *, uint32_t);
BERTH_IMPORT_("berth", "members") int32_t berth_members_(const char *, uint32_t, const char *, uint32_t, const char *, uint32_t, void *, uint32_t);
BERTH_IMPORT_("berth", "code") int32_t berth_code_(uint32_t, const char *, uint32_t, const char *, uint32_t);
BERTH_IMPORT_("berth", "text") int32_t berth_text_(uint32_t, const char *, uint32_t, uint32_t, void *, uint32_t);
BERTH_IMPORT_("berth", "request") int32_t berth_request_(uint32_t, const char *, uint32_t, void *, uint32_t);
BERTH_IMPORT_("berth", "answer") int32_t berth_answer_(uint32_t, const void *, uint32_t);
BERTH_IMPORT_("berth", "parse") int32_t berth_parse_(const char *, uint32_t, void *, uint32_t);
BERTH_IMPORT_("berth", "log") void berth_log_(uint32_t, const char *, uint32_t);
BERTH_IMPORT_("wasi_snapshot_preview1", "fd_write") int32_t berth_write_(int32_t, const berth_text *, uint32_t, uint32_t *);

/* Weak, so that every file of a plugin shares one. */
__attribute__((weak)) struct {
  uintptr_t floor, next;
  uint32_t n;
} berth_state_;

/* ---- Declaring a plugin ---- */

/* The manifest's keys but "abi", as JSON without the braces. */
#define BERTH_MANIFEST(keys)                                 \
  BERTH_EXPORT_("berth_manifest") int32_t berth_manifest_(void) { \
    berth_text json = BERTH_S("{\"abi\": 1, " keys "}");     \
    return berth_answer_(1, json.data, json.length);         \
  }

/* A hook: filter, score, normalize, pick, allocate, placed or released. List it in the manifest too. */
#define BERTH_HOOK(name, count)                                     \
  static inline berth_status name##_hook(uint32_t);                 \
  BERTH_EXPORT_("berth_" #name) int32_t berth_##name##_(uint32_t size) { \
    berth_state_.next = berth_state_.floor, berth_state_.n = size;  \
    return name##_hook(size);                                       \
  }                                                                 \
  static inline berth_status name##_hook(__attribute__((unused)) uint32_t count)

/* The configure hook. The settings are a JSON object, if any were given. berth_parse reads them. */
#define BERTH_CONFIGURE(config)                                               \
  static inline berth_status configure_hook(berth_text);                      \
  BERTH_EXPORT_("berth_configure") int32_t berth_configure_(void) {           \
    berth_status status = configure_hook(berth_field_(10, BERTH_S("")));      \
    berth_state_.floor = berth_state_.next;                                   \
    return status;                                                            \
  }                                                                           \
  static inline berth_status configure_hook(berth_text config)

/* ---- Memory, text and failure ---- */

static inline void berth_log(berth_level level, berth_text line) { berth_log_(level, line.data, line.length); }

/* Ends the instance. The message and the stack reach the host's log. */
_Noreturn static inline void berth_panic(berth_text message) {
  berth_text parts[] = {BERTH_S("panic: "), message, BERTH_S("\n")};
  uint32_t written;
  berth_write_(2, parts, 3, &written);
  __builtin_trap();
}

#define BERTH_QUOTE_(x) #x
#define BERTH_LINE_(line) BERTH_QUOTE_(line)
#define BERTH_ASSERT(condition) \
  ((condition) ? (void)0 : berth_panic(BERTH_S(__FILE__ ":" BERTH_LINE_(__LINE__) ": assertion failed: " #condition)))

static inline void *berth_reserve_(uint64_t size) {
#ifdef __wasm__
  extern char __heap_base;
  uint64_t start = ((berth_state_.next ? berth_state_.next : (uintptr_t)&__heap_base) + 15) & ~(uintptr_t)15;
  uint64_t pages = (start + size + 0xffff) >> 16, have = __builtin_wasm_memory_size(0);
  if (pages > have && __builtin_wasm_memory_grow(0, pages > 0xffff ? 0xffff : pages - have) == (size_t)-1) __builtin_trap();
  berth_state_.next = start + size;
  return (void *)(uintptr_t)start;
#else
  return __builtin_malloc(size);
#endif
}

/* Returns zeroed room for count elements. */
static inline void *berth_alloc(uint32_t count, uint32_t size) {
  return __builtin_memset(berth_reserve_((uint64_t)count * size), 0, count * size);
}

static inline bool berth_equal(berth_text a, berth_text b) {
  if (!a.data || !b.data || a.length != b.length) return false;
  for (uint32_t i = 0; i < a.length; i++)
    if (a.data[i] != b.data[i]) return false;
  return true;
}

/* Returns a status with its message: BERTH_REFUSE, BERTH_BAD_REQUEST or BERTH_FAILED. */
static inline berth_status berth_fail(berth_status status, berth_text message) {
  berth_answer_(2, message.data, message.length);
  return status;
}

/* ---- Columns ---- */

static inline void *berth_fetch_(uint32_t kind, berth_text name, uint32_t size) {
  for (;;) {
    void *buffer = berth_reserve_(size);
    int32_t length = berth_column_(kind, name.data, name.length, buffer, size);
    if (length < 0) berth_panic(BERTH_S("a column was asked for outside a batch"));
    if ((uint32_t)length <= size) return buffer;
    size = length;
  }
}

#define BERTH_COLUMN_(type, kind, name) ((type *)berth_fetch_(kind, name, berth_state_.n * sizeof(type)))

static inline double *berth_capacity(berth_text resource) { return BERTH_COLUMN_(double, 1, resource); }
static inline double *berth_taken(berth_text resource) { return BERTH_COLUMN_(double, 2, resource); }
static inline int64_t *berth_exact_capacity(berth_text resource) { return BERTH_COLUMN_(int64_t, 3, resource); }
static inline int64_t *berth_exact_taken(berth_text resource) { return BERTH_COLUMN_(int64_t, 4, resource); }
/* In thousandths. For a kind such as "gpu" it includes "gpu/0", "gpu/1" and so on. */
static inline int64_t *berth_free(berth_text resource) { return BERTH_COLUMN_(int64_t, 16, resource); }
/* NaN where it is missing or stale. */
static inline double *berth_metric(berth_text name) { return BERTH_COLUMN_(double, 5, name); }
static inline uint32_t *berth_label(berth_text key) { return BERTH_COLUMN_(uint32_t, BERTH_LABEL, key); }
static inline uint32_t *berth_label_order(berth_text key) { return BERTH_COLUMN_(uint32_t, 7, key); }
static inline uint32_t *berth_ids(void) { return BERTH_COLUMN_(uint32_t, BERTH_ID, BERTH_S("")); }
static inline uint32_t *berth_id_order(void) { return BERTH_COLUMN_(uint32_t, 9, BERTH_S("")); }
static inline int64_t *berth_serials(void) { return BERTH_COLUMN_(int64_t, 11, BERTH_S("")); }
static inline uint32_t *berth_room(void) { return BERTH_COLUMN_(uint32_t, 12, BERTH_S("")); }
/* During pick, normalize, and placed or released. */
static inline double *berth_totals(void) { return BERTH_COLUMN_(double, 13, BERTH_S("")); }
static inline double *berth_raw_scores(void) { return BERTH_COLUMN_(double, 14, BERTH_S("")); }
static inline uint32_t *berth_affected(void) { return BERTH_COLUMN_(uint32_t, 15, BERTH_S("")); }

static inline berth_sets berth_set(berth_text name) {
  const uint32_t *column = berth_fetch_(BERTH_SET, name, 16 * berth_state_.n);
  return (berth_sets){column, column + berth_state_.n + 1};
}

/* Counts members on each candidate, or in its domain under the label over: all, or
 * those whose request had a label with a value. Pass BERTH_S("") for what is not wanted. */
static inline uint32_t *berth_members(berth_text over, berth_text label, berth_text value) {
  uint32_t *counts = berth_alloc(berth_state_.n, 4);
  berth_members_(over.data, over.length, label.data, label.length, value.data, value.length, counts, 4 * berth_state_.n);
  return counts;
}

static inline uint32_t berth_code(berth_coded column, berth_text name, berth_text text) {
  int32_t code = berth_code_(column, name.data, name.length, text.data, text.length);
  return code > 0 ? (uint32_t)code : BERTH_UNKNOWN;
}

static inline berth_text berth_text_of(berth_coded column, berth_text name, uint32_t code) {
  char *buffer = berth_reserve_(1024);
  int32_t length = berth_text_(column, name.data, name.length, code, buffer, 1024);
  berth_state_.next = (uintptr_t)buffer + (length < 0 ? 0 : length);
  return length < 0 ? (berth_text){0} : (berth_text){buffer, length};
}

/* ---- The request ---- */

static inline berth_text berth_field_(uint32_t field, berth_text name) {
  for (int32_t size = 128;;) {
    char *buffer = berth_reserve_(size);
    int32_t length = berth_request_(field, name.data, name.length, buffer, size);
    if (length <= size) return length < 0 ? (berth_text){0} : (berth_text){buffer, length};
    size = length;
  }
}

static inline uint64_t berth_number_(uint32_t field, berth_text name) {
  uint64_t value = 0;
  berth_request_(field, name.data, name.length, &value, sizeof value);
  return value;
}

static inline berth_text berth_request_id(void) { return berth_field_(1, BERTH_S("")); }
/* The members that are still to be placed. */
static inline uint32_t berth_count(void) { return berth_number_(2, BERTH_S("")); }
/* What each member takes, in thousandths. */
static inline int64_t berth_demand_of(berth_text resource) { return berth_number_(4, resource); }
static inline berth_text berth_request_label(berth_text key) { return berth_field_(5, key); }
/* One key of the request's spec, as JSON. berth_parse reads it. */
static inline berth_text berth_spec(berth_text key) { return berth_field_(6, key); }
/* Nanoseconds since 1970; virtual in a simulation. */
static inline int64_t berth_now(void) { return berth_number_(7, BERTH_S("")); }
static inline berth_cause berth_release_cause(void) { return berth_number_(11, BERTH_S("")); }

/* For a filter. If it is false, return at once: the host calls again, with the full candidates too. */
static inline bool berth_include_full(void) {
  berth_text included = berth_field_(14, BERTH_S(""));
  return !included.data || included.data[0];
}

/* For a picker: a filter may give more room once some members are placed. */
static inline bool berth_room_may_grow(void) { return berth_number_(15, BERTH_S("")); }

/* This call's seed, for berth_random. */
static inline uint64_t berth_seed(void) { return berth_number_(8, BERTH_S("")); }

/* Draws a number below bound, by SplitMix64. */
static inline uint32_t berth_random(uint64_t *seed, uint32_t bound) {
  uint64_t x = *seed += 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return (x >> 32) * bound >> 32;
}

/* Lists, to be walked with berth_next_demand and berth_next_resource. */
static inline berth_text berth_demands(void) { return berth_field_(3, BERTH_S("")); }
static inline berth_text berth_resources(berth_text prefix) { return berth_field_(9, prefix); }

static inline bool berth_next_resource(berth_text *list, berth_text *name) {
  if (list->length == 0) return false;
  __builtin_memcpy(&name->length, list->data, 4);
  name->data = list->data + 4;
  *list = (berth_text){name->data + name->length, list->length - 4 - name->length};
  return true;
}

static inline bool berth_next_demand(berth_text *list, berth_demand *demand) {
  if (list->length == 0) return false;
  __builtin_memcpy(&demand->milli, list->data, 8);
  *list = (berth_text){list->data + 8, list->length - 8};
  return berth_next_resource(list, &demand->resource);
}

/* ---- Settings and spec ----
 *
 *   berth_value limit = berth_get(berth_parse(config), BERTH_S("limit"));
 *   if (limit.kind != BERTH_NUMBER) return berth_fail(BERTH_BAD_REQUEST, BERTH_S("config.limit: want a number"));
 */

/* Takes the next item off a list. Walk a copy of the list if it is needed again. */
static inline bool berth_next_item(berth_value *list, berth_value *item) {
  if (list->content.length == 0) return false;
  uint32_t header[2];
  __builtin_memcpy(header, list->content.data, sizeof header);
  berth_text rest = {list->content.data + 16, header[1]};
  list->content = (berth_text){rest.data + rest.length, list->content.length - 16 - rest.length};
  *item = (berth_value){.kind = (berth_kind)header[0]};
  if (item->kind == BERTH_NUMBER) __builtin_memcpy(&item->number, rest.data, 8);
  if (item->kind == BERTH_STRING) item->text = rest;
  if (item->kind >= BERTH_LIST) item->content = rest;
  return true;
}

/* Takes the next key and its value off an object. */
static inline bool berth_next_entry(berth_value *object, berth_text *key, berth_value *value) {
  if (object->kind != BERTH_OBJECT || !berth_next_item(object, value)) return false;
  *key = value->text;
  return berth_next_item(object, value);
}

/* The value of an object's key. Of a key that is written twice, the last counts. */
static inline berth_value berth_get(berth_value object, berth_text key) {
  berth_value found = {0}, value;
  for (berth_text name; berth_next_entry(&object, &name, &value);)
    if (berth_equal(name, key)) found = value;
  return found;
}

/* Parses the settings, or the result of berth_spec. Text that is missing, or is not JSON, gives BERTH_NULL. */
static inline berth_value berth_parse(berth_text json) {
  berth_value all = {0}, value = {0};
  for (int32_t size = 256; json.data;) {
    char *buffer = berth_reserve_(size);
    int32_t length = berth_parse_(json.data, json.length, buffer, size);
    if (length <= size) {
      all.content = (berth_text){buffer, length < 0 ? 0 : length};
      break;
    }
    size = length;
  }
  berth_next_item(&all, &value);
  return value;
}

/* ---- Answers ---- */

/* During configure, for a picker whose settings decide the manifest's "shortlist". */
static inline berth_status berth_answer_shortlist(uint32_t length) { return berth_answer_(13, &length, 4); }

static inline berth_status berth_answer_scores(const double *scores) { return berth_answer_(6, scores, 8 * berth_state_.n); }

/* Each candidate has 0 to pass, or k for reasons[k - 1]. Call it once. */
static inline berth_status berth_answer_rejections(const uint32_t *rejected, const berth_text *reasons, uint32_t count) {
  for (uint32_t k = 0; k < count; k++) berth_answer_(3, reasons[k].data, reasons[k].length);
  return berth_answer_(4, rejected, 4 * berth_state_.n);
}

/* The most members that each candidate may take, or BERTH_NO_LIMIT. */
static inline berth_status berth_answer_room(const uint32_t *room) { return berth_answer_(5, room, 4 * berth_state_.n); }
static inline berth_status berth_answer_picks(const berth_pick *picks, uint32_t count) { return berth_answer_(7, picks, 8 * count); }
static inline berth_status berth_answer_fallbacks(const uint32_t *indices, uint32_t count) { return berth_answer_(8, indices, 4 * count); }

/* What the member takes for one claim. Call it for each. */
static inline berth_status berth_answer_allocation(berth_text claim, berth_text choice, const berth_demand *demands, uint32_t count) {
  berth_answer_(9, claim.data, claim.length);
  berth_answer_(10, choice.data, choice.length);
  for (const berth_demand *d = demands; d < demands + count; d++) {
    char *entry = berth_reserve_(8 + d->resource.length);
    __builtin_memcpy(entry, &d->milli, 8);
    __builtin_memcpy(entry + 8, d->resource.data, d->resource.length);
    berth_answer_(11, entry, 8 + d->resource.length);
  }
  return BERTH_OK;
}

/* ---- For a picker whose manifest has "roles": true ---- */

/* A list, to be walked with berth_next_role. It is empty in an ordinary call. */
static inline berth_text berth_roles(void) { return berth_field_(12, BERTH_S("")); }

static inline bool berth_next_role(berth_text *list, berth_role *role) {
  if (list->length == 0) return false;
  __builtin_memcpy(&role->count, list->data, 4);
  *list = (berth_text){list->data + 4, list->length - 4};
  return berth_next_resource(list, &role->name);
}

/* What each member of a role takes, to be walked with berth_next_demand. */
static inline berth_text berth_needs(berth_text role) { return berth_field_(13, role); }
static inline uint32_t *berth_room_for(berth_text role) { return BERTH_COLUMN_(uint32_t, 17, role); }
static inline double *berth_totals_for(berth_text role) { return BERTH_COLUMN_(double, 18, role); }
static inline uint32_t *berth_room_beside_leader(void) { return BERTH_COLUMN_(uint32_t, 19, BERTH_S("")); }
static inline berth_status berth_answer_role_picks(const berth_role_pick *picks, uint32_t count) { return berth_answer_(12, picks, 12 * count); }

#endif
