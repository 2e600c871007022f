# layout.jl finds this program from the folder of SORUS_LIBRARY.
executable('print_layout', 'print_layout.c', dependencies: capi_dep)
