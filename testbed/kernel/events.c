// SPDX-License-Identifier: GPL-2.0-only
/*
 * One agenda of events behind one timer, for all ports, wires and queue pairs.
 *
 * Events of one moment fire in the order in which they were set.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/version.h>

#include "agenda/agenda.h"
#include "fabric.h"

#define FIRST_ROOM 256

union owner {
	struct fabric_event *event;
	u32 next_free;
};

static struct agenda agenda;
static union owner *owners; /* by id */
static u32 room, first_free;
static DEFINE_MUTEX(growing);

static struct hrtimer timer;
static u64 armed_for = FABRIC_NEVER;
static bool running;
static void run(struct tasklet_struct *unused);
static DECLARE_TASKLET(runner, run);

void __fabric_event_by(struct fabric_event *event, u64 time)
{
	if (event->time != FABRIC_NEVER)
		agenda_remove(&agenda, event->id);
	event->time = time;
	agenda_add(&agenda, event->id, time);
	if (!running && time < armed_for)
		tasklet_schedule(&runner);
}

/* The next event's own lines were fetched one event ago, so it can say what else it needs. */
static void fetch_after(u32 id)
{
	if ((id = agenda_after(&agenda, id)) == AGENDA_NONE)
		return;
	if (owners[id].event->fetch)
		owners[id].event->fetch(owners[id].event);
	if ((id = agenda_after(&agenda, id)) != AGENDA_NONE)
		fabric_fetch(owners[id].event, 3 * FABRIC_LINE);
}

/* With our patch, User Mode Linux can get to the next event without an interrupt. */
static bool skip(u64 time)
{
#ifdef TIME_TRAVEL_CHARGED
	return time_travel_skip(time);
#else
	return false;
#endif
}

/*
 * Softirqs that were raised with ours may still be waiting behind it, unseen. Skipping would make
 * them late, so it is allowed only after the tasklet has gone to the back, with no other behind it.
 */
static void run(struct tasklet_struct *unused)
{
	static bool went_to_the_back;
	bool is_last = went_to_the_back && !runner.next;
	u64 now, due = FABRIC_NEVER;
	u32 id;

	spin_lock(&fabric_lock);
	running = true;
	now = ktime_get_ns();
	while ((id = agenda_first(&agenda)) != AGENDA_NONE) {
		struct fabric_event *event = owners[id].event;

		due = agenda.items[id].time;
		if (due > now && !(is_last && skip(due - now)))
			break;
		now = max(now, due);
		fetch_after(id);
		agenda_take(&agenda, id);
		event->time = FABRIC_NEVER;
		event->fire(event, now);
	}
	running = false;
	went_to_the_back = id != AGENDA_NONE && !is_last && skip(0);
	if (went_to_the_back) {
		tasklet_schedule(&runner);
	} else if (id != AGENDA_NONE && (armed_for <= now || due < armed_for)) {
		armed_for = due;
		hrtimer_start(&timer, armed_for, HRTIMER_MODE_ABS);
	} else if (armed_for <= now) {
		armed_for = FABRIC_NEVER;
	}
	spin_unlock(&fabric_lock);
}

static enum hrtimer_restart on_timer(struct hrtimer *unused)
{
	tasklet_schedule(&runner);
	return HRTIMER_NORESTART;
}

static int grow(void)
{
	u32 wanted = room ? 2 * room : FIRST_ROOM, id;
	size_t each = sizeof(*agenda.heap) + sizeof(*agenda.items) + sizeof(*owners);
	agenda_key *block =
		wanted <= BIT(AGENDA_ID_BITS) ? kvcalloc(wanted, each, GFP_KERNEL) : NULL;
	struct agenda_item *items = (void *)(block + wanted);
	union owner *new_owners = (void *)(items + wanted);

	if (!block)
		return -ENOMEM;
	for (id = room; id < wanted; id++)
		new_owners[id].next_free = id + 1;
	spin_lock_bh(&fabric_lock);
	if (room) {
		memcpy(block, agenda.heap, agenda.in_heap * sizeof(*block));
		memcpy(items, agenda.items, room * sizeof(*items));
		memcpy(new_owners, owners, room * sizeof(*owners));
	}
	swap(agenda.heap, block);
	agenda.items = items;
	owners = new_owners;
	room = wanted;
	spin_unlock_bh(&fabric_lock);
	kvfree(block);
	return 0;
}

int fabric_event_init(struct fabric_event *event, void (*fire)(struct fabric_event *, u64))
{
	int err;

	mutex_lock(&growing);
	err = READ_ONCE(first_free) == room ? grow() : 0;
	if (!err) {
		spin_lock_bh(&fabric_lock);
		*event = (struct fabric_event){ FABRIC_NEVER, fire, first_free };
		first_free = owners[event->id].next_free;
		owners[event->id] = (union owner){ event };
		spin_unlock_bh(&fabric_lock);
	}
	mutex_unlock(&growing);
	return err;
}

void fabric_event_release(struct fabric_event *event)
{
	if (!event->fire)
		return;
	if (event->time != FABRIC_NEVER)
		agenda_remove(&agenda, event->id);
	owners[event->id].next_free = first_free;
	first_free = event->id;
	*event = (struct fabric_event){}; /* no time is before 0, so it can never be set again */
}

void fabric_events_init(void)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
	hrtimer_setup(&timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#else
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	timer.function = on_timer;
#endif
}

/* The agenda is empty by now, so the tasklet cannot arm the timer again. */
void fabric_events_exit(void)
{
	hrtimer_cancel(&timer);
	tasklet_kill(&runner);
	kvfree(agenda.heap);
}
