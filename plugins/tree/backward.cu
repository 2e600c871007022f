#include "hinge/cuda/backward.cuh"

template void sorus::hinge::gpu::backward<sorus::hinge::Tree>(const sorus::Context&);
