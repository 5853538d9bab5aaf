/* The kernel's types for address spaces and files, cut down to what the sampler reads. */
#ifndef KT_VMLINUX_MM_H
#define KT_VMLINUX_MM_H

#include "vmlinux.h"

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define TASK_DEAD 0x80
#define VM_EXEC 0x4
#define VM_SHARED 0x8
#define VM_HUGETLB 0x400000
#define OVERLAYFS_SUPER_MAGIC 0x794c7630

/* Part of the kernel's stable interface: the first registers of each are the user's. */
#ifdef __TARGET_ARCH_arm64
struct bpf_perf_event_data {
    __u64 before_pc[32], pc, after_pc[1];
    __u64 sample_period, addr;
};
#else
struct bpf_perf_event_data {
    __u64 before_pc[16], pc, after_pc[4];
    __u64 sample_period, addr;
};
#endif

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
};

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct inode {
    struct super_block *i_sb;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    struct timespec64 i_mtime;   /* up to 6.6 */
    struct timespec64 __i_mtime; /* up to 6.10 */
    __s64 i_mtime_sec;
    __u32 i_mtime_nsec;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct super_block *d_sb;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct backing_file {
    struct path user_path; /* since 6.7 */
};

struct fs_struct {
    struct path root;
};

struct maple_tree {
    void *ma_root;
};

typedef struct {
    void *vdso;
    struct {
        __s64 counter;
    } tlb_gen; /* x86-64 only */
} mm_context_t;

struct mm_struct {
    struct maple_tree mm_mt;
    unsigned long task_size, start_brk, brk, start_stack;
    mm_context_t context;
    int mm_lock_seq; /* from 6.4 to 6.13 */
};

struct mm_struct___seqcount {
    struct seqcount {
        unsigned int sequence;
    } mm_lock_seq;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
};

struct task_struct___user {
    struct mm_struct *mm;
    struct fs_struct *fs;
    unsigned int in_execve : 1;
};

#pragma clang attribute pop

#define TASK_USER(task) ((struct task_struct___user *)(task))

#endif
