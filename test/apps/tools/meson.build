fatal_lookup = shared_module('fatal_lookup', 'fatal_lookup.c', name_prefix: '')

foreach name : ['devices', 'ping', 'stat']
  test('apps/' + name, find_program(name + '.sh'), env: test_env, depends: fatal_lookup,
    is_parallel: false, timeout: 120)
endforeach
