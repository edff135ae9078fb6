// SPDX-License-Identifier: GPL-2.0-only
/*
 * RoCE takes its paths in turn, and oblivious spraying in a new order each round. REPS (Bonato et
 * al., 2024) sends again on the paths whose packets came through unmarked, and otherwise draws one.
 */
#include "uet/balancer.h"

#define DRAWS_AFTER_A_FREEZE 16

static u32 below(struct uet_balancer *balancer, u32 count)
{
	return roce_draw(&balancer->random) * count >> 32;
}

static u32 kept_before(const struct uet_balancer *balancer, u32 places)
{
	return balancer->kept[(balancer->head + UET_KEPT_PATHS - places) % UET_KEPT_PATHS];
}

static u32 recycle(struct uet_balancer *balancer, s64 now)
{
	if (balancer->frozen_until && now > balancer->frozen_until) {
		balancer->frozen_until = balancer->known = balancer->fresh = 0;
		balancer->exploring = DRAWS_AFTER_A_FREEZE;
	}
	if (balancer->exploring)
		balancer->exploring--;
	else if (balancer->fresh)
		return kept_before(balancer, balancer->fresh--);
	else if (balancer->frozen_until && balancer->known)
		return kept_before(balancer, 1 + balancer->turn++ % balancer->known);
	return balancer->paths[below(balancer, balancer->count)];
}

u32 uet_balancer_next(struct uet_balancer *balancer, enum uet_balance balance, s64 now)
{
	u32 turn = balancer->turn, chosen = turn, path;

	if (balance == UET_REPS)
		return recycle(balancer, now);
	if (balance == UET_OBLIVIOUS)
		chosen += below(balancer, balancer->count - turn);
	path = balancer->paths[chosen];
	balancer->paths[chosen] = balancer->paths[turn];
	balancer->paths[turn] = path;
	balancer->turn = turn + 1 < balancer->count ? turn + 1 : 0;
	return path;
}

void uet_balancer_on_clear(struct uet_balancer *balancer, u32 path)
{
	balancer->kept[balancer->head] = path;
	balancer->head = (balancer->head + 1) % UET_KEPT_PATHS;
	balancer->known += balancer->known < UET_KEPT_PATHS;
	balancer->fresh += balancer->fresh < UET_KEPT_PATHS;
}

void uet_balancer_on_timeout(struct uet_balancer *balancer, s64 until)
{
	if (!balancer->frozen_until && !balancer->exploring)
		balancer->frozen_until = until;
}
