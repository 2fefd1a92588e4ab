apiVersion: v2
name: scheduledjobs
description: Runs your Node app's image as the scheduler of a namespace's ScheduledJobs
type: application
version: 0.4.0
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [cron, scheduler, operator, node]
