/* SPDX-License-Identifier: GPL-2.0-only */
/* Choosing the path of each packet that leaves by one port. */
#ifndef UET_BALANCER_H
#define UET_BALANCER_H

#include "roce/settings.h"

#define UET_KEPT_PATHS 8

struct uet_balancer {
	u32 *paths; /* which it may shuffle */
	u32 count;
	u32 turn;
	u64 random;
	/* REPS: a ring of paths that were clear, of which the latest `fresh` are not used yet */
	u16 kept[UET_KEPT_PATHS];
	u8 head, known, fresh;
	u8 exploring;
	s64 frozen_until; /* or 0 */
};

u32 uet_balancer_next(struct uet_balancer *balancer, enum uet_balance balance, s64 now);
void uet_balancer_on_clear(struct uet_balancer *balancer, u32 path);
void uet_balancer_on_timeout(struct uet_balancer *balancer, s64 until);

#endif
