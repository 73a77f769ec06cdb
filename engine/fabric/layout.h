// The former name of fabric_map.h.
#pragma once

#include "engine/fabric/fabric_map.h"
