/* SPDX-License-Identifier: GPL-2.0-only */
/* The module's timers. Call all but the first two functions with fabric_lock held. */
#ifndef FABRIC_EVENTS_H
#define FABRIC_EVENTS_H

#include <linux/netdevice.h>
#include <linux/prefetch.h>

#define FABRIC_NEVER U64_MAX
#define FABRIC_LINE  64 /* of the processor's cache */

struct fabric_event {
	u64 time; /* or FABRIC_NEVER */
	/* Called with fabric_lock held. It may let go of the lock for a while. */
	void (*fire)(struct fabric_event *event, u64 now);
	u32 id;
	/* If not NULL, it fetches what `fire` will touch, while the event before it runs. */
	void (*fetch)(const struct fabric_event *event);
};

/* Makes room on the agenda for one more event, so that setting it can never fail. May sleep. */
int fabric_event_init(struct fabric_event *event, void (*fire)(struct fabric_event *, u64));
void fabric_events_init(void);
void fabric_events_exit(void);

/* Cancels an event for good. One that is all zeros is left alone. */
void fabric_event_release(struct fabric_event *event);
void __fabric_event_by(struct fabric_event *event, u64 time);

/* Has the event fire at @time, unless it is set to fire sooner. */
static inline void fabric_event_by(struct fabric_event *event, u64 time)
{
	if (time < event->time)
		__fabric_event_by(event, time);
}

/* A large fabric does not fit in the cache, and most of an event's time goes on waiting for it. */
static inline void fabric_fetch(const void *start, size_t size)
{
	size_t at;

	/* Fetching an address that is not mapped costs a walk of the page tables every time. */
	for (at = 0; start && at < size; at += FABRIC_LINE)
#ifdef CONFIG_UML /* whose prefetch() is compiled to nothing */
		asm volatile("prefetcht0 (%0)" : : "r"(start + at));
#else
		prefetch(start + at);
#endif
}

#endif
