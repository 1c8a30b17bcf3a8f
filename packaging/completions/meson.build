# shell: the name that it looks for, and where.
scripts = {
  'bash': ['perfguard', 'bash-completion/completions'],
  'zsh': ['_perfguard', 'zsh/site-functions'],
}
foreach shell, place : scripts
  custom_target(shell + '-completion',
    input: 'perfguard.' + shell,
    output: place[0],
    command: [manual_generator, shell, '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('datadir') / place[1],
    install_tag: 'runtime',
  )
endforeach
