// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pauses and credits, on their way to the peer and once they are there.
 *
 * They are not frames: they take the wire's delay, but no bandwidth, and are never lost.
 */
#include "fabric.h"

void fabric_signal(struct fabric_port *from, unsigned int index, enum fabric_signal_type type,
		   u64 bytes, u64 now)
{
	struct fabric_port *to = from->peer;
	struct fabric_signal *signal;

	if (!to || index >= to->class_count || !fabric_is_lossless(&to->classes[index]))
		return;
	signal = kmem_cache_alloc(fabric_signal_cache, GFP_ATOMIC);
	if (!signal) {
		from->classes[index].counters.lost_signals++;
		return;
	}
	signal->time = now + from->opt.signal_delay;
	signal->bytes = bytes;
	signal->index = index;
	signal->type = type;
	list_add_tail(&signal->node, &to->signals);
	/* A port that is sending listens before each frame anyway. */
	if (to->flows && type != FABRIC_XOFF)
		fabric_event_by(&to->event, signal->time);
}

void fabric_note_pause(struct fabric_class *class, bool paused, u64 now)
{
	struct fabric_counters *counters = &class->counters;

	if (paused == (class->paused_since != FABRIC_NEVER))
		return;
	if (paused) {
		counters->pauses++;
		class->paused_since = now;
		return;
	}
	now = max(now, class->paused_since);
	counters->paused += now - class->paused_since;
	counters->longest_pause = max(counters->longest_pause, now - class->paused_since);
	class->paused_since = FABRIC_NEVER;
}

/* Act on the signals that have arrived. Returns when the next one does. */
u64 fabric_hear(struct fabric_port *port, u64 now)
{
	struct fabric_signal *signal, *next;

	list_for_each_entry_safe(signal, next, &port->signals, node) {
		struct fabric_class *class = &port->classes[signal->index];

		if (signal->time > now)
			return signal->time;
		if (signal->type == FABRIC_CREDIT) {
			class->credited += signal->bytes;
		} else {
			class->xoff = signal->type == FABRIC_XOFF;
			fabric_note_pause(class,
					  class->xoff && !(port->opt.flags & FABRIC_PORT_CUT),
					  signal->time);
		}
		list_del(&signal->node);
		kmem_cache_free(fabric_signal_cache, signal);
	}
	return FABRIC_NEVER;
}

void fabric_forget_peer(struct fabric_port *port, u64 now)
{
	struct fabric_signal *signal, *next;
	unsigned int i;

	port->peer = NULL;
	list_for_each_entry_safe(signal, next, &port->signals, node)
		kmem_cache_free(fabric_signal_cache, signal);
	INIT_LIST_HEAD(&port->signals);
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];

		class->xoff = class->xoff_sent = false;
		class->sent = class->credited = class->arrived = class->audit_sent = 0;
		fabric_note_pause(class, false, now);
	}
}

/*
 * A packet that is lost on the wire returns no credit. As in InfiniBand, the receiver now and then
 * learns how much had been sent, and gives back the credit for what never came.
 */
static void audit_credit(struct fabric_port *port, unsigned int index, u64 now, u64 *wake)
{
	struct fabric_class *class = &port->classes[index], *far = &port->peer->classes[index];

	if (now >= class->audit_time) {
		if (class->audit_sent > far->arrived) {
			fabric_signal(port->peer, index, FABRIC_CREDIT,
				      class->audit_sent - far->arrived, now);
			far->arrived = class->audit_sent;
		}
		class->audit_sent = class->sent;
		class->audit_time = now + port->opt.transit;
	}
	if (class->sent > far->arrived)
		*wake = min(*wake, class->audit_time);
}

bool fabric_may_send(struct fabric_port *port, unsigned int index, unsigned int len, u64 now,
		     u64 *wake)
{
	struct fabric_class *class = &port->classes[index];
	struct fabric_port *peer = port->peer;
	bool cut = port->opt.flags & FABRIC_PORT_CUT, short_of_credit;

	if (!(class->opt.flags & FABRIC_CLASS_CREDITS))
		return cut || !class->xoff;
	if (!peer || peer->opt.flags & FABRIC_PORT_HOST || index >= peer->class_count)
		return true;
	audit_credit(port, index, now, wake);
	short_of_credit =
		!cut && class->sent + len > class->credited + peer->classes[index].opt.xoff;
	fabric_note_pause(class, short_of_credit, now);
	return !short_of_credit;
}
