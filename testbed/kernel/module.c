// SPDX-License-Identifier: GPL-2.0-only
/*
 * sch_fabric: what switch chips and NICs do to each packet. This file loads and unloads it.
 *
 * A port (port.c) is a root qdisc, with its buffer, marking and flow control, and the wire that it
 * sends into. The NIC (nic/) runs the protocols of roce/ and uet/ on hosts' ports.
 */
#include <linux/module.h>
#include <linux/proc_fs.h>

#include "nic/nic.h"

DEFINE_SPINLOCK(fabric_lock);
struct kmem_cache *fabric_flow_cache, *fabric_signal_cache;
static struct proc_dir_entry *directory;

static void release_all(void)
{
	proc_remove(directory);
	fabric_groups_exit();
	fabric_sampler_exit();
	fabric_events_exit();
	kmem_cache_destroy(fabric_signal_cache);
	kmem_cache_destroy(fabric_flow_cache);
}

static int __init fabric_module_init(void)
{
	int err = -ENOMEM;

	fabric_events_init();
	fabric_flow_cache = KMEM_CACHE(fabric_flow, 0);
	fabric_signal_cache = KMEM_CACHE(fabric_signal, 0);
	directory = proc_mkdir("fabric", NULL);
	if (fabric_flow_cache && fabric_signal_cache && directory &&
	    fabric_counters_init(directory) && fabric_sampler_init(directory) &&
	    fabric_groups_init(directory) && nic_file_init(directory))
		err = register_qdisc(&fabric_qdisc_ops);
	if (err)
		release_all();
	return err;
}

static void __exit fabric_module_exit(void)
{
	unregister_qdisc(&fabric_qdisc_ops);
	release_all();
}

module_init(fabric_module_init);
module_exit(fabric_module_exit);
MODULE_DESCRIPTION("Switch ports with shared buffers, ECN, PFC and credits, and a RoCE NIC");
MODULE_LICENSE("GPL");
