/* Checks a launch on several host threads, and saves what it overwrites so that it can run again.
 *
 * Each thread has a state of its own, and so checks only its own blocks against each other. It also claims the bytes of
 * global memory that it uses. If nothing is found and no claims clash, the launch is sound. In any other case it is
 * undone and runs again on one thread, so that what is reported never depends on timing.
 *
 * The debugger's launches are teams of one. */
#include <pthread.h>

#include "watch.h"

/* One thread's on one page: for each kind, a bit for each byte, or NULL. */
typedef struct Claims {
    u64 *words[CLAIM_KINDS];
} Claims;

/* A page of the host as it was. */
typedef struct {
    const uint8_t *marks;
    u64 words[TOUCHED_PAGE / sizeof(u64)];
} SavedPage;

struct Team {
    pthread_mutex_t lock;
    Map saved;
    u32 size;
    struct Member {
        _Alignas(128) struct Watch watch; /* Unused by the first, which has the launch's own. */
        State *state;
    } members[];
};

bool open_team(State *s) {
    u64 size = round_up(sizeof(struct Team) + s->launch->threads * sizeof(struct Member), _Alignof(struct Team));
    struct Team *team = s->team = aligned_alloc(_Alignof(struct Team), size);
    if (!team) return false;
    memset(team, 0, size);
    pthread_mutex_init(&team->lock, NULL);
    team->size = s->launch->threads;
    team->members[0].state = s;
    for (u32 i = 1; i < team->size; i++) team->members[i].watch = *s->watch;
    return true;
}

State *member_state(const State *leader, u32 index) {
    struct Member *member = &leader->team->members[index];
    if (!member->state && (member->state = open_state(leader->launch, &member->watch)))
        member->state->team = leader->team;
    return member->state;
}

void close_team(struct Team *team) {
    for (u32 i = 1; i < team->size; i++)
        if (team->members[i].state) close_state(&team->members[i].watch);
    pthread_mutex_destroy(&team->lock);
    free(team->saved.entries);
    free(team);
}

/* The page may hold more than the allocation, so sanitizers must look away. */
__attribute__((no_sanitize("address", "thread"))) static void copy_page(u64 *to, const volatile u64 *from) {
    for (u32 i = 0; i < TOUCHED_PAGE / sizeof(u64); i++) to[i] = from[i];
}

/* Unless another thread has, which then did so before it wrote there. */
static void save_page(State *s, u64 start) {
    SavedPage *page = take(s, sizeof(SavedPage));
    if (!s->room_for_marks) s->room_for_marks = take(s, MARKS_BYTES);
    pthread_mutex_lock(&s->team->lock);
    void **slot = map_add(&s->team->saved, start);
    bool is_first = slot && !*slot;
    if (is_first) {
        *slot = page;
        copy_page(page->words, (u64 *)start);
        page->marks = marks_at((char *)start);
        if (page->marks && page->marks != untouched) {
            page->marks = memcpy(s->room_for_marks, page->marks, MARKS_BYTES);
            s->room_for_marks = NULL;
        }
    }
    pthread_mutex_unlock(&s->team->lock);
    if (!slot) give_up(s, NULL);
    if (!is_first) give_back(s, page, sizeof(SavedPage));
}

static inline u64 *claimed_words(State *s, u64 start, u32 kind) {
    typeof(*s->recent_claims) *recent = &s->recent_claims[start / TOUCHED_PAGE % RECENT_CLAIMS];
    if (UNLIKELY(recent->start != start)) {
        recent->claims = map_make(s, &s->claims, start / TOUCHED_PAGE, sizeof(Claims));
        recent->start = start;
    }
    u64 **words = &recent->claims->words[kind];
    if (UNLIKELY(!*words)) {
        if (kind != CLAIM_READ) save_page(s, start);
        *words = take(s, TOUCH_WORDS * sizeof(u64));
    }
    return *words;
}

void claim(State *s, const char *host, u64 size, u32 kind) {
    for (u64 at = (u64)host, end = at + size; at < end;) {
        u64 *words = claimed_words(s, at & -(u64)TOUCHED_PAGE, kind);
        do {
            u64 part = end - at < 64 - at % 64 ? end - at : 64 - at % 64;
            words[at % TOUCHED_PAGE / 64] |= ~0ull >> (64 - part) << at % 64;
            at += part;
        } while (at < end && at % TOUCHED_PAGE);
    }
}

/* As a histogram's bins soon are. */
static bool is_span_claimed(State *s, const Targets *targets, u32 kind) {
    u64 from = targets->lowest % TOUCHED_PAGE, to = from + targets->span - 1;
    if (!targets->span || to >= TOUCHED_PAGE) return false;
    const u64 *words = claimed_words(s, targets->lowest - from, kind);
    u64 missing = 0;
    for (u64 i = from / 64; !missing && i <= to / 64; i++)
        missing = ~words[i] & (i == from / 64 ? ~0ull << from % 64 : ~0ull) &
                  (i == to / 64 ? ~0ull >> (63 - to % 64) : ~0ull);
    return !missing;
}

void claim_targets(const Step *step, const Targets *targets) {
    const Site *site = step->site;
    State *s = step->s;
    u32 kind = site->effect == EFFECT_LOAD ? CLAIM_READ : site->flags & IS_BLIND ? CLAIM_UPDATE : CLAIM_WRITE;
    if (kind == CLAIM_READ && s->team->size == 1) return;
    /* To claim too much for a read can only cost a second run. */
    if (kind == CLAIM_READ && targets->span && targets->span <= LANES * site->size) {
        claim(s, (char *)targets->lowest, targets->span, kind);
        return;
    }
    u32 runs = lanes_in_runs(targets, site->size) & targets->global, rest = targets->global;
    for (u32 head = 0; head < LANES; head += HALF)
        if ((runs >> head & LOW_HALF) == LOW_HALF) {
            claim(s, targets->hosts[head], HALF * site->size, kind);
            rest &= ~((u32)LOW_HALF << head);
        }
    if (rest && !is_span_claimed(s, targets, kind))
        EACH_LANE(lane, rest) claim(s, targets->hosts[lane], site->size, kind);
}

static bool do_clash(const Claims *a, const Claims *b) {
    u64 common = 0;
    for (u32 mine = 0; mine < CLAIM_KINDS; mine++)
        for (u32 theirs = 0; theirs < CLAIM_KINDS; theirs++)
            if (a->words[mine] && b->words[theirs] && (mine != theirs || mine == CLAIM_WRITE))
                for (u32 i = 0; i < TOUCH_WORDS; i++) common |= a->words[mine][i] & b->words[theirs][i];
    return common;
}

/* The leader takes the claims of another over. False if they clash, or the host has no memory. */
static bool merge_claims(State *leader, const State *other) {
    EACH_ENTRY(entry, &other->claims) {
        Claims **own = (Claims **)map_add(&leader->claims, entry->key), *added = entry->value;
        if (!own || (*own && do_clash(*own, added))) return false;
        if (!*own) *own = added;
        for (u32 kind = 0; *own != added && kind < CLAIM_KINDS; kind++) {
            u64 *words = (*own)->words[kind] = (*own)->words[kind] ?: added->words[kind];
            for (u32 i = 0; added->words[kind] && i < TOUCH_WORDS; i++) words[i] |= added->words[kind][i];
        }
    }
    return true;
}

/* After the launch. Returns whether its threads kept out of each other's way. */
EXPORTED u32 ptxlab_join_team(struct Watch *watch) {
    State *volatile s = watch->state;
    if (setjmp(s->escape)) return false;
    for (struct Member *member = s->team->members + 1; member < s->team->members + s->team->size; member++) {
        if (!member->state) continue;
        if (!merge_claims(s, member->state)) return false;
        merge_touches(s, &member->watch);
    }
    return true;
}

static void restore(char *page, const SavedPage *saved, const u64 *written) {
    const char *bytes = (const char *)saved->words;
    for (u32 at = 0; written && at < TOUCHED_PAGE; at += 64) {
        u64 word = written[at / 64];
        if (!~word) {
            memcpy(page + at, bytes + at, 64);
            restore_marks(page + at, saved->marks, 64);
            continue;
        }
        for (; word; word &= word - 1) {
            u32 byte = at + (u32)__builtin_ctzll(word);
            page[byte] = bytes[byte];
            restore_marks(page + byte, saved->marks, 1);
        }
    }
}

/* Puts back all that the launch has written in global memory. Another thread may be using the bytes beside those. */
EXPORTED void ptxlab_undo(struct Watch *watch) {
    const struct Team *team = watch->state ? ((State *)watch->state)->team : NULL;
    lock_marks();
    for (u32 i = 0; team && i < team->size; i++)
        if (team->members[i].state) EACH_ENTRY(entry, &team->members[i].state->claims) {
                u64 start = entry->key * TOUCHED_PAGE;
                SavedPage **saved = (SavedPage **)map_find(&team->saved, start);
                const Claims *claims = entry->value;
                for (u32 kind = CLAIM_WRITE; saved && kind < CLAIM_KINDS; kind++)
                    restore((char *)start, *saved, claims->words[kind]);
            }
    unlock_marks();
}
