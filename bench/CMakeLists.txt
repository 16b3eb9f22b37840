muster_program(muster-fma-peak tools SOURCES fma_peak.cc DEPS muster_engine)
