#include "hinge/cuda/backward.cuh"

template void sorus::hinge::gpu::backward<sorus::hinge::Fern>(const sorus::Context&);
