/* SPDX-License-Identifier: GPL-2.0-only */
/* The module's timers. Call all but the first two functions with fabric_lock held. */
#ifndef FABRIC_EVENTS_H
#define FABRIC_EVENTS_H

#include <linux/netdevice.h>

#define FABRIC_NEVER U64_MAX

struct fabric_event {
	u64 time; /* or FABRIC_NEVER */
	/* Called with fabric_lock held. It may let go of the lock for a while. */
	void (*fire)(struct fabric_event *event, u64 now);
	u32 id;
};

/* What a wire's event will touch, so that it can be fetched while the event before it runs */
struct fabric_hints {
	const struct sk_buff *skb;
	const void *head;
	const void *shared_info;
	const struct net_device *dev;
};

/* Makes room in the heap for one more event, so that setting it can never fail. May sleep. */
int fabric_event_init(struct fabric_event *event, void (*fire)(struct fabric_event *, u64));
void fabric_events_init(void);
void fabric_events_exit(void);

/* Cancels an event for good. One that is all zeros is left alone. */
void fabric_event_release(struct fabric_event *event);
struct fabric_hints *fabric_hints_of(const struct fabric_event *event);
void __fabric_event_by(struct fabric_event *event, u64 time);

/* Has the event fire at @time, unless it is set to fire sooner. */
static inline void fabric_event_by(struct fabric_event *event, u64 time)
{
	if (time < event->time)
		__fabric_event_by(event, time);
}

#endif
