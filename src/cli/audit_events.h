// `audit events`: which events are worth counting.
#pragma once

int audit_events_run(int argc, char **argv);
