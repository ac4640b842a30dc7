# Other libraries' collectives, for comparison and as clients of the stand-ins. Each is optional.
mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
  executable('mpi-peer', 'main.c', 'mpi.c', dependencies: [mpi, core, jansson])
endif

gloo = cc.find_library('gloo', required: false)
if gloo.found() and add_languages('cpp', native: false, required: false)
  executable('gloo-peer', 'main.c', 'gloo.cc', dependencies: [gloo, core, jansson],
    cpp_args: '-std=c++23')
endif
