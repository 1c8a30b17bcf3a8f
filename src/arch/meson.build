core_sources += files('site.c')
subdir(host_machine.cpu_family())
