// SPDX-License-Identifier: GPL-2.0-only
/*
 * Swift (Kumar et al., SIGCOMM 2020): a window that grows while queueing is under a target, and is
 * cut in proportion once it is over. testbed/lab/nic/roce/swift.py is the same in Python.
 *
 * Queueing is counted above the flow's own base. The target goes by the window that the flow's rate
 * would have inside a site, so that near and far flows settle at about the same rate.
 */
#include "control.h"

#define FEWEST_PACKETS 100 /* the least window is one over this */
/* One over the root of 0.1 packets and of 100, between which the target falls, in 1/65536 */
#define ROOT_OF_FEW  207243
#define ROOT_OF_MANY 6554

static s64 target(const struct roce_control *control)
{
	const struct roce_settings *settings = control->settings;
	s64 near = roce_scaled(control->swift.window, settings->delay.site_rtt, control->base_rtt,
			       ROCE_WIDEST);
	s64 root = host_sqrt(roce_scaled(settings->swift.packet, ROCE_ONE, near + 1, ROCE_WIDEST));

	root = roce_min(roce_max(root, ROOT_OF_MANY), ROOT_OF_FEW);
	return settings->delay.target + settings->delay.grain +
	       host_mul_div(settings->swift.range, root - ROOT_OF_MANY, ROOT_OF_FEW - ROOT_OF_MANY);
}

/*
 * Packets are paced, or each rewind would send a long link's window as one burst. The pace leaves
 * a quarter to spare, unless the window is less than a packet and so cannot be kept by itself.
 */
static void set_window(struct roce_control *control, s64 window)
{
	const struct roce_settings *settings = control->settings;
	s64 packet = settings->path_mtu * ROCE_FINE;
	s64 most = roce_window_for(control, control->base_rtt + settings->delay.target +
						    settings->delay.grain + settings->swift.range);

	window = roce_max(roce_min(window, most), packet / FEWEST_PACKETS);
	control->swift.window = window;
	control->window = roce_max(window, packet) / ROCE_FINE;
	roce_pace(control, window,
		  window < packet ? control->swift.rtt : control->base_rtt * 4 / 5);
}

static void start(struct roce_control *control)
{
	control->swift =
		(struct roce_swift){ .rtt = control->base_rtt, .last_cut = -ROCE_LONGEST_RTT };
	set_window(control,
		   roce_window_for(control, control->base_rtt + control->settings->delay.grain));
}

/*
 * A round trip has one cut, which worse news deepens. Or on a long path the first microsecond over
 * the target would use it up, and the loss that follows would change nothing.
 */
static void cut(struct roce_control *control, s64 now, s64 share)
{
	struct roce_swift *state = &control->swift;
	s64 left;

	if (now - state->last_cut >= state->rtt) {
		state->last_cut = now;
		state->before_cut = state->window;
	}
	left = ROCE_ONE - roce_min(share, control->settings->swift.max_cut);
	set_window(control,
		   roce_min(state->window, host_mul_div(state->before_cut, left, ROCE_ONE)));
}

static void on_ack(struct roce_control *control, s64 now, const struct roce_news *news)
{
	const struct roce_settings *settings = control->settings;
	struct roce_swift *state = &control->swift;
	s64 excess = roce_queueing(control, news->rtt);

	excess -= target(control);
	state->rtt = roce_min(roce_max(news->rtt, 1), ROCE_LONGEST_RTT);
	if (excess > 0)
		cut(control, now, roce_scaled(settings->swift.beta, excess, state->rtt, ROCE_ONE));
	else
		set_window(control, state->window + roce_scaled(settings->swift.gain, news->bytes,
								control->window, ROCE_WIDEST));
}

static void on_loss(struct roce_control *control, s64 now, const struct roce_news *news)
{
	cut(control, now, ROCE_ONE);
}

const struct roce_control_hooks roce_swift_hooks = {
	.start = start,
	.on_ack = on_ack,
	.on_loss = on_loss,
};
