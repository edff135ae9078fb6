// SPDX-License-Identifier: GPL-2.0-only
/*
 * DCQCN's reaction point (Zhu et al., SIGCOMM 2015): a rate that each CNP cuts, and that a timer
 * and a byte counter raise again. The notification point is in notifier.c.
 */
#include "control.h"

/* Halving the distance never quite reaches the line rate. */
#define RECOVERED ((s64)(ROCE_LINE_RATE - ROCE_LINE_RATE / 1000000))

static s64 times(s64 value, s64 fraction)
{
	return (unsigned __int128)value * fraction >> 32;
}

static s64 decayed(s64 alpha, s64 factor, s64 periods)
{
	for (; periods && alpha; periods >>= 1, factor = times(factor, factor))
		if (periods & 1)
			alpha = times(alpha, factor);
	return alpha;
}

static void start(struct roce_control *control)
{
	control->dcqcn = (struct roce_dcqcn){
		.target = ROCE_LINE_RATE,
		.alpha = ROCE_ONE,
		.last_cut = ROCE_NEVER,
		.cut_at = ROCE_NEVER,
		.increase_at = ROCE_NEVER,
	};
}

static void cut(struct roce_control *control, s64 now)
{
	const struct roce_dcqcn_settings *settings = &control->settings->dcqcn;
	struct roce_dcqcn *state = &control->dcqcn;

	if (state->last_cut < now)
		state->alpha = decayed(state->alpha, ROCE_ONE - settings->g,
				       (now - state->last_cut) / settings->alpha_timer);
	if (settings->clamp_target || state->timer_steps || state->byte_steps)
		state->target = control->rate;
	control->rate -= times(control->rate, roce_min(state->alpha / 2, settings->max_cut));
	control->rate = roce_max(control->rate, settings->min_rate);
	state->alpha += times(ROCE_ONE - state->alpha, settings->g);
	state->last_cut = now;
	state->cut_at = ROCE_NEVER;
	state->timer_steps = state->byte_steps = state->bytes = 0;
	state->increase_at = now + settings->increase_timer;
}

static void increase(struct roce_control *control)
{
	const struct roce_dcqcn_settings *settings = &control->settings->dcqcn;
	struct roce_dcqcn *state = &control->dcqcn;
	s64 fewer = roce_min(state->timer_steps, state->byte_steps) - settings->fast_recovery_steps;
	s64 more = roce_max(state->timer_steps, state->byte_steps) - settings->fast_recovery_steps;

	if (fewer > 0)
		state->target += settings->hyper_increase *
				 roce_min(fewer, ROCE_LINE_RATE / settings->hyper_increase + 1);
	else if (more > 0)
		state->target += settings->additive_increase;
	state->target = roce_min(state->target, ROCE_LINE_RATE);
	control->rate = (control->rate + state->target) / 2;
	if (control->rate >= RECOVERED) {
		control->rate = ROCE_LINE_RATE;
		state->increase_at = ROCE_NEVER;
	}
}

static void set_deadline(struct roce_control *control)
{
	control->deadline = roce_min(control->dcqcn.cut_at, control->dcqcn.increase_at);
}

/* All the CNPs that come within `cut_interval` of a cut make one cut at its end. */
static void on_cnp(struct roce_control *control, s64 now)
{
	s64 interval = control->settings->dcqcn.cut_interval;
	struct roce_dcqcn *state = &control->dcqcn;

	if (state->cut_at <= now)
		cut(control, state->cut_at);
	if (interval && state->last_cut != ROCE_NEVER && now < state->last_cut + interval)
		state->cut_at = state->last_cut + interval;
	else
		cut(control, now);
	set_deadline(control);
}

static void on_sent(struct roce_control *control, u32 bytes)
{
	s64 counter = control->settings->dcqcn.byte_counter;
	struct roce_dcqcn *state = &control->dcqcn;

	for (state->bytes += bytes; state->bytes >= counter; state->bytes -= counter) {
		state->byte_steps++;
		increase(control);
	}
	set_deadline(control);
}

static void on_deadline(struct roce_control *control)
{
	struct roce_dcqcn *state = &control->dcqcn;

	if (state->cut_at <= state->increase_at) {
		cut(control, state->cut_at);
	} else {
		state->increase_at += control->settings->dcqcn.increase_timer;
		state->timer_steps++;
		increase(control);
	}
	set_deadline(control);
}

const struct roce_control_hooks roce_dcqcn_hooks = {
	.start = start,
	.on_cnp = on_cnp,
	.on_sent = on_sent,
	.on_deadline = on_deadline,
};
