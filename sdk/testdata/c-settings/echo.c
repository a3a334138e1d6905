/* Reads its settings and the spec as parsed values, as its twin in Rust does. */
#include "../../c/berth.h"

BERTH_MANIFEST("\"name\": \"echo\", \"shortlist\": 1, \"hooks\": [\"configure\", \"pick\"]")

static berth_value name;
static char line[1024];
static uint32_t length;

static void say(berth_text text) {
  __builtin_memcpy(line + length, text.data, text.length);
  length += text.length;
  line[length++] = ' ';
}

static void count(uint32_t number) {
  char digits[] = {'0' + number / 10, '0' + number % 10};
  say((berth_text){digits + (number < 10), 2 - (number < 10)});
}

static void spell(berth_value value) {
  berth_value item;
  berth_text key;
  switch (value.kind) {
  case BERTH_NULL: say(BERTH_S("null")); break;
  case BERTH_FALSE: say(BERTH_S("false")); break;
  case BERTH_TRUE: say(BERTH_S("true")); break;
  case BERTH_NUMBER: count(10 * value.number); break;
  case BERTH_STRING: say(value.text); break;
  case BERTH_LIST:
    for (say(BERTH_S("[")); berth_next_item(&value, &item);) spell(item);
    say(BERTH_S("]"));
    break;
  case BERTH_OBJECT:
    for (say(BERTH_S("{")); berth_next_entry(&value, &key, &item);) say(key), spell(item);
    say(BERTH_S("}"));
  }
}

BERTH_CONFIGURE(config) {
  berth_value settings = berth_parse(config), best = berth_get(settings, BERTH_S("best"));
  name = berth_get(settings, BERTH_S("name"));
  return best.kind == BERTH_NUMBER ? berth_answer_shortlist(best.number) : BERTH_OK;
}

BERTH_HOOK(pick, n) {
  length = 0;
  count(n);
  spell(name);
  spell(berth_parse(berth_spec(BERTH_S("value"))));
  spell(berth_parse(berth_spec(BERTH_S("none"))));
  return berth_fail(BERTH_REFUSE, (berth_text){line, length});
}
