project('metaroce', 'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
if not cc.version().version_compare({'gcc': '>=16', 'clang': '>=22'}.get(cc.get_id(), '<0'))
  error('this needs GCC 16 or later, not', cc.get_id(), cc.version() + ': name one in CC')
endif
# Debian's Meson has no c_std for C23. Verbs has many unions, which we fill with initialisers.
add_project_arguments('-std=c23',
  cc.get_supported_arguments('-fzero-init-padding-bits=unions', '-mprfchw'),
  '-D_GNU_SOURCE', '-Wshadow', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  '-fno-semantic-interposition', language: 'c')

# What no other program links to by name: the shims and the DPDK module.
private_libdir = get_option('libdir') / 'metaroce'

# For compiling and linking the data path, whose small functions are spread over many files.
fast_path_args = []
if (get_option('lto') and get_option('optimization') in ['2', '3']
    and get_option('b_sanitize') == 'none')
  fast_path_args = ['-O3', '-fno-plt', '-flto=auto']
endif

includes = include_directories('include', 'lib', 'drivers')

threads = dependency('threads')
ibverbs = dependency('libibverbs')
ibverbs_headers = ibverbs.partial_dependency(compile_args: true, includes: true)
isal = dependency('libisal')
inih = dependency('inih')
jansson = dependency('jansson')
pcap = dependency('libpcap')
numa = dependency('numa')
libm = cc.find_library('m')

# Each of these folders adds to the core library.
core_sources = []
core_dependencies = [threads, ibverbs_headers, libm]
subdir('lib/wire')
subdir('lib/transport')
subdir('lib/net')
subdir('drivers/faults')
subdir('drivers/capture')
subdir('drivers/udp')
subdir('lib/engine')
subdir('lib/engine/settings')
subdir('lib/engine/monitor')

core_library = shared_library('metaroce', core_sources,
  include_directories: includes,
  dependencies: core_dependencies,
  c_args: fast_path_args,
  link_args: ['-Wl,-Bsymbolic-functions', fast_path_args],
  soversion: 0,
  install: true)
core = declare_dependency(link_with: core_library, include_directories: includes,
  dependencies: [threads, ibverbs_headers, libm])

subdir('drivers/vdev')
subdir('drivers/dpdk')
subdir('lib/verbs')
subdir('lib/rdmacm')
subdir('lib/coll')
subdir('drivers/sim')
subdir('lib/sim')
subdir('apps')
subdir('tools/wireshark')
subdir('doc')
if get_option('tests')
  subdir('examples')
  subdir('bench/distance')
  subdir('bench/control')
  subdir('bench/forwarder')
  subdir('bench/peers')
  subdir('test')
endif

install_headers('include/metaroce/cc.h', subdir: 'metaroce')

# A program that links to the stand-in for libibverbs has the device without `metaroce run`.
pkgconfig = import('pkgconfig')
pkgconfig.generate(name: 'metaroce',
  description: 'Verbs over MetaRoCE',
  libraries: ['-L${libdir}/metaroce', '-L${libdir}', '-Wl,-rpath,${libdir}/metaroce:${libdir}',
    stand_in_first, '-libverbs', '-lmetaroce'])
pkgconfig.generate(name: 'metaroce-coll',
  description: 'Collectives over MetaRoCE',
  requires: 'metaroce',
  libraries: '-lmetaroce-coll')
