cmocka = dependency('cmocka')

unit_tests = [
]

foreach name : unit_tests
  executable('test_' + name, 'unit/test_' + name + '.c', dependencies: [core, cmocka])
endforeach
