#include "core/base/process.h"
#include "worker/command.h"

int main(int argc, char** argv) { muster::ExitNow(muster::RunWorkerCommand(argc, argv)); }
