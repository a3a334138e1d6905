/* Has every hook and reads every column, as its twin in Rust does. */
#include "../../c/berth.h"

BERTH_MANIFEST("\"name\": \"probe\", \"class\": \"stateful\", \"range\": [0, 100], \"roles\": true,"
               "\"hooks\": [\"configure\", \"filter\", \"score\", \"normalize\", \"pick\", \"allocate\", \"placed\", \"released\"]")

#define NONE BERTH_S("")
#define GPU BERTH_S("gpu")
#define ZONE BERTH_S("zone")
#define TAGS BERTH_S("tags")

typedef struct {
  char data[1024];
  uint32_t length;
} line;

static line heard;
static berth_text settings;

static void say(line *l, berth_text text) {
  if (!text.data) text = BERTH_S("none");
  __builtin_memcpy(l->data + l->length, text.data, text.length);
  l->length += text.length;
  l->data[l->length++] = ' ';
}

static void count(line *l, uint64_t number) {
  char digits[20];
  uint32_t at = sizeof digits;
  do digits[--at] = '0' + number % 10;
  while (number /= 10);
  say(l, (berth_text){digits + at, sizeof digits - at});
}

static void describe(line *l, uint32_t n) {
  berth_sets tags = berth_set(TAGS);
  for (uint32_t i = 0; i < n; i++) {
    say(l, berth_text_of(BERTH_ID, NONE, berth_ids()[i]));
    say(l, berth_text_of(BERTH_LABEL, ZONE, berth_label(ZONE)[i]));
    for (uint32_t k = tags.offsets[i]; k < tags.offsets[i + 1]; k++) say(l, berth_text_of(BERTH_SET, TAGS, tags.codes[k]));
    double load = berth_metric(BERTH_S("load"))[i];
    uint64_t numbers[] = {berth_id_order()[i], berth_label_order(ZONE)[i], berth_capacity(GPU)[i], 10 * berth_taken(GPU)[i],
                          berth_exact_capacity(GPU)[i], berth_exact_taken(GPU)[i], load == load ? 10 * load : 99, berth_serials()[i],
                          berth_room()[i], berth_members(NONE, NONE, NONE)[i], berth_members(ZONE, BERTH_S("app"), BERTH_S("web"))[i]};
    for (uint32_t k = 0; k < sizeof numbers / sizeof *numbers; k++) count(l, numbers[k]);
  }
  say(l, berth_request_id());
  count(l, berth_count());
  berth_text list = berth_demands(), name;
  for (berth_demand d; berth_next_demand(&list, &d);) say(l, d.resource), count(l, d.milli);
  count(l, berth_demand_of(GPU));
  count(l, berth_spec(BERTH_S("long")).length);
  say(l, berth_spec(BERTH_S("none")));
  for (list = berth_resources(BERTH_S("g")); berth_next_resource(&list, &name);) say(l, name);
  count(l, berth_now() / 1000000000);
  uint64_t seed = berth_seed();
  count(l, berth_random(&seed, 1000));
  say(l, settings);
}

__attribute__((noinline)) static void explode(uint32_t n) { BERTH_ASSERT(n == 0); }

BERTH_CONFIGURE(config) {
  settings = config;
  berth_log(BERTH_WARN, BERTH_S("configured"));
  return BERTH_OK;
}

BERTH_HOOK(filter, n) {
  berth_text mark = berth_request_label(BERTH_S("mark"));
  if (berth_equal(mark, BERTH_S("panic"))) explode(n);
  if (berth_request_label(BERTH_S("roles")).data) return berth_include_full() ? BERTH_OK : berth_fail(BERTH_REFUSE, BERTH_S("ignored"));
  if (mark.data) {
    line l = heard;
    describe(&l, n);
    return berth_fail(BERTH_BAD_REQUEST, (berth_text){l.data, l.length});
  }
  uint32_t *zones = berth_label(ZONE), *rejected = berth_alloc(n, 4), *room = berth_alloc(n, 4);
  for (uint32_t i = 0; i < n; i++) {
    rejected[i] = zones[i] == BERTH_MISSING;
    room[i] = zones[i] == berth_code(BERTH_LABEL, ZONE, BERTH_S("b")) ? 1 : BERTH_NO_LIMIT;
  }
  berth_answer_room(room);
  return berth_answer_rejections(rejected, &BERTH_S("no zone"), 1);
}

BERTH_HOOK(score, n) { return berth_answer_scores(berth_capacity(GPU)); }

BERTH_HOOK(normalize, n) {
  double *scores = berth_raw_scores();
  for (uint32_t i = 0; i < n; i++) scores[i] *= 10;
  return berth_answer_scores(scores);
}

static berth_status pick_roles(berth_text roles, uint32_t last) {
  if (!berth_equal(berth_request_label(BERTH_S("roles")), BERTH_S("tell"))) return berth_answer_role_picks((berth_role_pick[]){{0, 0, 1}, {1, last, 2}}, 2);
  line l = {0};
  for (berth_role role; berth_next_role(&roles, &role);) {
    say(&l, role.name), count(&l, role.count), count(&l, berth_room_for(role.name)[last]), count(&l, 10 * berth_totals_for(role.name)[last]);
    berth_text needs = berth_needs(role.name);
    for (berth_demand d; berth_next_demand(&needs, &d);) say(&l, d.resource), count(&l, d.milli);
  }
  count(&l, berth_room_beside_leader()[last]), count(&l, berth_free(GPU)[last]), count(&l, berth_room_may_grow());
  return berth_fail(BERTH_REFUSE, (berth_text){l.data, l.length});
}

BERTH_HOOK(pick, n) {
  if (berth_roles().length > 0) return pick_roles(berth_roles(), n - 1);
  if (berth_totals()[n - 1] == 0) return berth_fail(BERTH_REFUSE, BERTH_S("the last has no score"));
  uint32_t room = berth_room()[n - 1];
  berth_answer_fallbacks(&(uint32_t){0}, 1);
  return berth_answer_picks(&(berth_pick){n - 1, room < berth_count() ? room : berth_count()}, 1);
}

BERTH_HOOK(allocate, n) {
  return berth_answer_allocation(BERTH_S("extra"), berth_taken(GPU)[0] > 0 ? BERTH_S("later") : BERTH_S("first"), &(berth_demand){GPU, 250}, 1);
}

BERTH_HOOK(placed, n) {
  count(&heard, berth_affected()[0]);
  return BERTH_OK;
}

BERTH_HOOK(released, n) {
  say(&heard, berth_release_cause() == BERTH_ABORTED ? BERTH_S("aborted") : BERTH_S("left"));
  return BERTH_OK;
}
