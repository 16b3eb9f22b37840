// muster-worker without its time account and device stats, to find what those cost.

#include "worker/command.h"

int main(int argc, char** argv) {
  return muster::RunWorkerCommand(argc, argv, {.measures = false});
}
