// The rate of the time stamp counter, by which agents time their units.
#pragma once

double ticks_measure_per_ns(void); // Takes two milliseconds.
