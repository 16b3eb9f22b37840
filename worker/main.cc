#include "worker/command.h"

int main(int argc, char** argv) { return muster::RunWorkerCommand(argc, argv); }
