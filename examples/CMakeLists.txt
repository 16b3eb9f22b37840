muster_program(muster-synthetic tools SOURCES synthetic.cc DEPS muster_core)
