// SPDX-License-Identifier: GPL-2.0-only
/* The limits on a queue pair's settings, within which no arithmetic overflows. */
#include "settings.h"
#include "frames.h"

#define MOST ROCE_LONGEST_TIME /* sizes and counts have the same limit */

static bool within(s64 value, s64 least, s64 most)
{
	return least <= value && value <= most;
}

static bool retry_is_valid(const struct roce_retry_settings *retry)
{
	return within(retry->timeout, 1, MOST) && within(retry->longest_timeout, 1, MOST) &&
	       within(retry->retries, 0, 64) && within(retry->give_up_after, 0, MOST);
}

static bool dcqcn_is_valid(const struct roce_dcqcn_settings *dcqcn)
{
	return within(dcqcn->g, 0, ROCE_ONE) && within(dcqcn->max_cut, 0, ROCE_ONE) &&
	       within(dcqcn->cnp_interval, 0, MOST) && within(dcqcn->cut_interval, 0, MOST) &&
	       within(dcqcn->alpha_timer, 1, MOST) && within(dcqcn->increase_timer, 1, MOST) &&
	       within(dcqcn->byte_counter, 1, MOST) &&
	       within(dcqcn->fast_recovery_steps, 0, MOST) &&
	       within(dcqcn->additive_increase, 1, ROCE_LINE_RATE) &&
	       within(dcqcn->hyper_increase, 1, ROCE_LINE_RATE) &&
	       within(dcqcn->min_rate, 1, ROCE_LINE_RATE);
}

bool roce_settings_are_valid(const struct roce_settings *settings)
{
	return within(settings->path_mtu, 4, ROCE_LARGEST_PAYLOAD) && !(settings->path_mtu % 4) &&
	       within(settings->ack_every, 1, MOST) &&
	       within(settings->paths, 1, ROCE_MOST_PATHS) &&
	       (!settings->window || within(settings->window, settings->path_mtu, MOST)) &&
	       within(settings->recovery, 0, ROCE_RECOVERIES - 1) &&
	       within(settings->control, 0, ROCE_CONTROLS - 1) &&
	       within(settings->first_psn, 0, ROCE_PSN_MASK) &&
	       within(settings->line_rate, 1, 1LL << 50) && retry_is_valid(&settings->retry) &&
	       (settings->control != ROCE_DCQCN || dcqcn_is_valid(&settings->dcqcn));
}
