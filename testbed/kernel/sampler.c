// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sampling queues and queue pairs at times that user space has listed ahead, so that it need not
 * wake for each. abi.h describes the three files.
 */
#include "nic/nic.h"
#include "snapshot.h"

static struct fabric_event timer;
static struct fabric_schedule planned;
static u64 taken;
static struct snapshot *of_queues, *of_senders;

static struct fabric_totals totals_of(const struct fabric_class *class, u64 now)
{
	const struct fabric_totals *before = &class->before_sampling;
	const struct fabric_counters *counters = &class->counters;
	u64 drops = 0;
	unsigned int cause;

	for (cause = 0; cause < FABRIC_DROP_CAUSES; cause++)
		drops += counters->drops[cause];
	return (struct fabric_totals){
		.bytes = counters->bytes - before->bytes,
		.drops = drops - before->drops,
		.marks = counters->marks - before->marks,
		.trims = counters->trims - before->trims,
		.paused = counters->paused + fabric_pause_so_far(class, now) - before->paused,
	};
}

static void add_samples(struct snapshot *snapshot, struct fabric_port *port, u64 now)
{
	struct fabric_sample row = { .time = now - planned.origin, .port = port->opt.id - 1 };

	fabric_hear(port, now);
	for (row.class = 0; row.class < port->class_count; row.class ++) {
		struct fabric_class *class = &port->classes[row.class];
		struct fabric_counters *counters = &class->counters;

		if (!counters->pauses && (class->opt.flags & FABRIC_CLASS_ENDLESS ||
					  !(counters->packets + counters->waiting)))
			continue;
		row.depth = class->gauge.depth;
		row.peak = counters->recent_peak;
		row.totals = totals_of(class, now);
		if (snapshot_add(snapshot, &row, sizeof(row)))
			counters->recent_peak = row.depth;
	}
}

static void take_due(struct fabric_event *unused, u64 now)
{
	struct fabric_port *port;

	for (; taken < planned.count && planned.times[taken] <= (s64)(now - planned.origin);
	     taken++) {
		if (of_queues)
			list_for_each_entry(port, &fabric_ports, node)
				add_samples(of_queues, port, now);
		if (of_senders && nic)
			nic_sample(of_senders, now);
	}
	if (taken < planned.count)
		fabric_event_by(&timer, planned.origin + planned.times[taken]);
}

static void restart_totals(u64 now)
{
	struct fabric_port *port;
	unsigned int i;

	list_for_each_entry(port, &fabric_ports, node) {
		for (i = 0; i < port->class_count; i++) {
			struct fabric_class *class = &port->classes[i];

			class->before_sampling = (struct fabric_totals){};
			class->before_sampling = totals_of(class, now);
		}
	}
}

static ssize_t write_schedule(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	struct snapshot *queues, *senders;
	struct fabric_schedule given;
	size_t pairs;

	if (size != sizeof(given) || copy_from_user(&given, from, size) ||
	    given.count > FABRIC_MOST_TIMES)
		return -EINVAL;
	spin_lock_bh(&fabric_lock);
	pairs = nic ? nic->pair_count : 0;
	spin_unlock_bh(&fabric_lock);
	queues = snapshot_new(given.count * fabric_class_count * sizeof(struct fabric_sample));
	senders = snapshot_new(given.count * pairs * sizeof(struct nic_sample));
	if (queues && senders) {
		u64 now;

		spin_lock_bh(&fabric_lock);
		now = ktime_get_ns();
		if (given.origin != planned.origin)
			restart_totals(now);
		swap(queues, of_queues);
		swap(senders, of_senders);
		planned = given;
		taken = 0;
		take_due(NULL, now);
		spin_unlock_bh(&fabric_lock);
	} else {
		size = -ENOMEM;
	}
	kvfree(queues);
	kvfree(senders);
	return size;
}

static int take_rows(struct inode *inode, struct file *file)
{
	struct snapshot **rows = pde_data(inode);

	spin_lock_bh(&fabric_lock);
	take_due(NULL, ktime_get_ns());
	file->private_data = *rows;
	*rows = NULL;
	spin_unlock_bh(&fabric_lock);
	return 0;
}

static const struct proc_ops schedule_ops = {
	.proc_write = write_schedule,
	.proc_lseek = noop_llseek,
};

static const struct proc_ops rows_ops = {
	.proc_open = take_rows,
	.proc_read = snapshot_read,
	.proc_lseek = default_llseek,
	.proc_release = snapshot_release,
};

bool fabric_sampler_init(struct proc_dir_entry *directory)
{
	return !fabric_event_init(&timer, take_due) &&
	       proc_create("schedule", 0200, directory, &schedule_ops) &&
	       proc_create_data("queue_samples", 0400, directory, &rows_ops, &of_queues) &&
	       proc_create_data("sender_samples", 0400, directory, &rows_ops, &of_senders);
}

void fabric_sampler_exit(void)
{
	spin_lock_bh(&fabric_lock);
	fabric_event_release(&timer);
	spin_unlock_bh(&fabric_lock);
	kvfree(of_queues);
	kvfree(of_senders);
}
