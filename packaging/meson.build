# One folder holds all that perfguard runs, laid out as the build folder is.
bindir = get_option('bindir')
install_symlink('perfguard',
  install_dir: bindir,
  pointing_to: (bindir == 'bin' ? '..' : get_option('prefix')) / home / 'perfguard',
)

docdir = get_option('datadir') / 'doc/perfguard'
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: docdir)
install_subdir('../docs', install_dir: docdir)
foreach folder, file : { 'grafana': 'perfguard.json', 'prometheus': 'alerts.yml', 'systemd': 'perfguard.conf' }
  install_data(folder / file, install_dir: get_option('datadir') / 'perfguard' / folder)
endforeach

install_data('systemd/attach-service', install_dir: home, install_mode: 'rwxr-xr-x')
configure_file(
  input: 'systemd/perfguard@.service.in',
  output: '@BASENAME@',
  configuration: { 'home': get_option('prefix') / home, 'docdir': get_option('prefix') / docdir },
  install_dir: get_option('unitdir'),
)

subdir('completions')
