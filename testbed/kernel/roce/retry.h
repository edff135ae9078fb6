/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long a sender waits for an ACK, and when it gives up. It starts as zeros.
 *
 * Each timeout doubles the wait, up to a limit. A sender that counts its retries starts afresh at
 * any progress. An adaptive one, which gives up after a time instead, only halves its wait.
 */
#ifndef ROCE_RETRY_H
#define ROCE_RETRY_H

#include "settings.h"

struct roce_retry {
	s64 last_progress;
	s64 waited; /* in the timeouts since then */
	s64 timeouts;
	u32 doublings;
};

static inline s64 roce_retry_wait(const struct roce_retry *retry,
				  const struct roce_retry_settings *settings)
{
	s64 wait = settings->longest_timeout;

	if (settings->timeout <= wait >> retry->doublings)
		wait = settings->timeout << retry->doublings;
	if (settings->give_up_after)
		return roce_min(wait, settings->give_up_after - retry->waited);
	return wait;
}

static inline void roce_retry_on_progress(struct roce_retry *retry,
					  const struct roce_retry_settings *settings, s64 now)
{
	retry->last_progress = now;
	retry->waited = retry->timeouts = 0;
	retry->doublings = settings->give_up_after && retry->doublings ? retry->doublings - 1 : 0;
}

/* Returns false if it is time to give up. */
static inline bool roce_retry_on_timeout(struct roce_retry *retry,
					 const struct roce_retry_settings *settings)
{
	s64 wait = roce_retry_wait(retry, settings);

	if (settings->timeout <= settings->longest_timeout >> retry->doublings)
		retry->doublings++;
	if (!settings->give_up_after)
		return retry->timeouts++ < settings->retries;
	retry->waited += wait;
	return retry->waited < settings->give_up_after;
}

#endif
