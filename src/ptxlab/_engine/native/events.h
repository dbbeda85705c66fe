/* What the scheduler tells whoever watches a launch. `_tools/native/events.c` listens. */
#pragma once

/* Costs one test in a launch that nobody watches. */
#define EVENT(launch, call) (__builtin_expect((launch)->watch != NULL, 0) ? on_##call : (void)0)

bool on_turn(Launch *launch, bool take_turn(Launch *));

void on_cluster_start(Cluster *cluster, u64 index);
void on_cluster_end(Cluster *cluster); /* Before what is left completes. */
void on_cluster_free(Cluster *cluster);

void on_request(Warp *w); /* A handler has returned. */
void on_exit_of(Warp *w, u32 lanes);
void on_meeting(Warp *w, u32 lanes); /* They are still parked. */
void on_arrival(Warp *w, u32 barrier, bool waits);
void on_opening(Block *block, u32 barrier, u32 waiting_warps);
void on_cluster_opening(Cluster *cluster);
void on_warpgroup_done(Warp *w);

void on_issue(struct Deferred *deferred);
void on_completing(struct Deferred *deferred, u32 lanes);
void on_completed(struct Deferred *deferred);
void on_dispose(struct Deferred *deferred);

/* Of host memory. */
void on_fresh(Launch *launch, char *host, u64 size);
void on_malloc(Launch *launch, char *host, u64 size);
void on_copy(Launch *launch, char *to, const char *from, u64 size);
void on_write(Launch *launch, char *host, u64 size);
void on_free(char *host, u64 size); /* Also outside a launch. */
