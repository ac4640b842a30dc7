coll_reference = declare_dependency(
  link_with: static_library('coll-reference', '../pages.c', 'reference.c',
    include_directories: '..', dependencies: core),
  include_directories: '.', dependencies: coll)

app_sources += files('coll.c')
app_dependencies += coll_reference
