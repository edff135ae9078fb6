// SPDX-License-Identifier: GPL-2.0-only
/*
 * NSCC, Ultra Ethernet's congestion control at the sender, as in htsim: a window that goes by ECN
 * marks and queueing together. docs/transports.md has its rules, and what distance changes.
 */
#include "roce/control.h"
#include "uet/frames.h"

#define DELAY_BITS	 8
#define SAMPLES_IN_MEAN	 80 /* a new one weighs 0.0125 */
#define PACKETS_A_CHANGE 8

static s64 full_packet(const struct roce_control *control)
{
	return control->settings->path_mtu + UET_HEADER_BYTES;
}

static s64 target(const struct roce_control *control)
{
	return control->settings->delay.target + control->settings->delay.grain;
}

static s64 widest(const struct roce_control *control)
{
	return roce_window_for(control,
			       (control->base_rtt + control->settings->delay.grain) * 3 / 2);
}

static void set_window(struct roce_control *control, s64 window)
{
	control->nscc.window =
		roce_max(roce_min(window, widest(control)), full_packet(control) * ROCE_FINE);
	control->window = control->nscc.window / ROCE_FINE;
	if (control->settings->nscc.damping) /* it is far, and its window would be one long burst */
		roce_pace(control, control->nscc.window, control->base_rtt * 4 / 5);
}

static void start(struct roce_control *control)
{
	control->nscc = (struct uet_nscc){};
	set_window(control, ROCE_WIDEST);
}

static void add_to_mean(struct uet_nscc *state, s64 delay)
{
	state->mean_delay += ((delay << DELAY_BITS) - state->mean_delay) / SAMPLES_IN_MEAN;
}

/*
 * Once a period, a flow in trouble that achieved little takes that as its window. It then ignores
 * bad news until what was in flight is accounted for. Returns true if nothing else is to be done.
 */
static bool adapts_quickly(struct roce_control *control, s64 now, const struct roce_news *news,
			   bool is_bad, s64 delay)
{
	struct uet_nscc *state = &control->nscc;
	bool done;

	state->bytes_to_ignore = roce_max(state->bytes_to_ignore - news->bytes, 0);
	done = is_bad && state->bytes_to_ignore;
	if (!done && now > state->period_end) {
		done = state->period_end && (state->armed || delay > 4 * target(control)) &&
		       state->achieved_bytes < widest(control) / ROCE_FINE / 8;
		if (done) {
			set_window(control, state->achieved_bytes * ROCE_FINE);
			state->bytes_to_ignore = news->flying_bytes;
			state->armed = false;
		}
		state->achieved_bytes = 0;
		state->period_end = now + control->base_rtt + target(control);
	}
	if (done)
		state->pending = state->pending_bytes = 0;
	return done;
}

/* Adds @above / @below times the gain for each window of bytes that is acknowledged. */
static void increase(struct roce_control *control, s64 bytes, s64 above, s64 below)
{
	s64 gain = roce_scaled(control->settings->nscc.gain, above, below, ROCE_WIDEST);
	s64 more = roce_scaled(gain, bytes, control->window, ROCE_WIDEST);

	control->nscc.pending = roce_min(control->nscc.pending + more, ROCE_WIDEST);
}

static void increase_under_target(struct roce_control *control, s64 bytes, s64 delay)
{
	const struct uet_nscc_settings *settings = &control->settings->nscc;
	struct uet_nscc *state = &control->nscc;
	bool idle = delay < settings->idle_delay;

	state->idle_bytes = idle ? state->idle_bytes + bytes : 0;
	state->racing = idle && (state->racing || state->idle_bytes > control->window);
	if (state->racing)
		set_window(control, state->window + roce_scaled(settings->fast_gain, bytes,
								ROCE_ONE / ROCE_FINE, ROCE_WIDEST));
	else
		increase(control, bytes, 4 * (target(control) - delay), settings->reference_rtt);
}

static void decrease(struct roce_control *control, s64 now)
{
	struct uet_nscc *state = &control->nscc;
	s64 mean = state->mean_delay >> DELAY_BITS, excess = mean - target(control);

	state->racing = false;
	state->idle_bytes = 0;
	if (excess <= 0 || now - state->last_cut <= control->base_rtt)
		return;
	state->last_cut = now;
	set_window(control,
		   state->window - roce_scaled(state->window, 4 * excess,
					       5 * (mean + control->settings->nscc.damping),
					       state->window / 2));
}

static void adjust(struct roce_control *control, s64 now)
{
	struct uet_nscc *state = &control->nscc;
	s64 period = roce_max(control->settings->delay.site_rtt, control->base_rtt);
	bool is_time = now - state->last_adjusted >= period;

	if (!is_time && state->pending_bytes <= PACKETS_A_CHANGE * full_packet(control))
		return;
	if (is_time) {
		state->pending += control->settings->nscc.periodic_gain;
		state->last_adjusted = now;
	}
	set_window(control, state->window + state->pending);
	state->pending = state->pending_bytes = 0;
}

static void on_ack(struct roce_control *control, s64 now, const struct roce_news *news)
{
	struct uet_nscc *state = &control->nscc;
	s64 delay = state->mean_delay >> DELAY_BITS;

	if (news->rtt != ROCE_NO_RTT) {
		s64 near_rtt;

		delay = roce_queueing(control, news->rtt);
		near_rtt = roce_min(control->base_rtt, control->settings->delay.site_rtt);
		/* One slow path without marks must not cut the window. */
		add_to_mean(state, !news->marked && delay > target(control) ? near_rtt / 4 : delay);
	}
	state->achieved_bytes += news->bytes;
	state->pending_bytes += news->bytes;
	if (adapts_quickly(control, now, news, news->marked, delay))
		return;
	if (news->marked && delay >= target(control))
		decrease(control, now);
	else if (delay >= target(control))
		increase(control, news->bytes, 5, 1);
	else if (!news->marked)
		increase_under_target(control, news->bytes, delay);
	adjust(control, now);
}

static void on_loss(struct roce_control *control, s64 now, const struct roce_news *news)
{
	struct uet_nscc *state = &control->nscc;

	if (!news->timed_out) {
		if (news->rtt != ROCE_NO_RTT)
			roce_queueing(control, news->rtt);
		add_to_mean(state, control->settings->delay.site_rtt);
		state->armed = true;
		if (adapts_quickly(control, now, news, true, 0))
			return;
	}
	set_window(control, state->window - news->bytes * ROCE_FINE);
}

const struct roce_control_hooks uet_nscc_hooks = {
	.start = start,
	.on_ack = on_ack,
	.on_loss = on_loss,
};
