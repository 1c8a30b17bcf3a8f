#pragma once
#include "record/run.h"

#define session_open_store record_open_store
