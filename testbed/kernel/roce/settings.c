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

static bool delay_is_valid(const struct roce_delay_settings *delay)
{
	return within(delay->base_rtt, 1, ROCE_LONGEST_RTT) &&
	       within(delay->least_base_rtt, 1, delay->base_rtt) &&
	       within(delay->rerouted_base_rtt, delay->least_base_rtt, ROCE_LONGEST_RTT) &&
	       within(delay->site_rtt, 1, ROCE_LONGEST_RTT) &&
	       within(delay->target, 1, ROCE_LONGEST_RTT) &&
	       within(delay->grain, 0, ROCE_LONGEST_RTT);
}

static bool control_is_valid(const struct roce_settings *settings)
{
	const struct roce_swift_settings *swift = &settings->swift;
	const struct uet_nscc_settings *nscc = &settings->nscc;
	bool is_uet = settings->recovery == ROCE_UET;

	switch (settings->control) {
	case ROCE_NO_CONTROL:
		return true;
	case ROCE_DCQCN:
		return !is_uet && dcqcn_is_valid(&settings->dcqcn);
	case ROCE_SWIFT:
		return !is_uet && delay_is_valid(&settings->delay) &&
		       within(swift->packet, 1, ROCE_LARGEST_PAYLOAD * ROCE_FINE) &&
		       within(swift->range, 0, ROCE_LONGEST_RTT) &&
		       within(swift->gain, 0, ROCE_WIDEST) && within(swift->beta, 0, MOST) &&
		       within(swift->max_cut, 0, ROCE_ONE);
	case ROCE_NSCC:
		return is_uet && delay_is_valid(&settings->delay) &&
		       within(nscc->gain, 0, ROCE_WIDEST) &&
		       within(nscc->periodic_gain, 0, ROCE_WIDEST) &&
		       within(nscc->fast_gain, 0, MOST) &&
		       within(nscc->reference_rtt, 1, ROCE_LONGEST_RTT) &&
		       within(nscc->idle_delay, 0, ROCE_LONGEST_RTT) &&
		       within(nscc->damping, 0, ROCE_LONGEST_RTT);
	}
	return false;
}

bool roce_settings_are_valid(const struct roce_settings *settings)
{
	return within(settings->path_mtu, 4, ROCE_LARGEST_PAYLOAD) && !(settings->path_mtu % 4) &&
	       within(settings->ack_every, 1, MOST) &&
	       within(settings->paths, 1, ROCE_MOST_PATHS) &&
	       (!settings->window || within(settings->window, settings->path_mtu, MOST)) &&
	       within(settings->recovery, 0, ROCE_RECOVERIES - 1) &&
	       within(settings->reordering, 0, MOST) && within(settings->freeze, 0, MOST) &&
	       within(settings->balance, 0, UET_BALANCES - 1) &&
	       within(settings->first_psn, 0, ROCE_PSN_MASK) &&
	       within(settings->line_rate, 1, 1LL << 50) && retry_is_valid(&settings->retry) &&
	       control_is_valid(settings);
}
