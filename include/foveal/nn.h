#pragma once

// Every layer and model, and the trainer.

#include "foveal/nn/attention.h"
#include "foveal/nn/gates.h"
#include "foveal/nn/layers.h"
#include "foveal/nn/module.h"
#include "foveal/nn/patch_embedding.h"
#include "foveal/nn/resnet.h"
#include "foveal/nn/trainer.h"
#include "foveal/nn/transformer.h"
#include "foveal/nn/vision_transformer.h"
