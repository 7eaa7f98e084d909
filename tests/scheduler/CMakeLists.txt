cudacluster_test(balance SOURCES test_balance.c USES test_simulator m)
cudacluster_test(scheduling SOURCES test_scheduling.c USES test_simulator)
cudacluster_test(recovery SOURCES test_recovery.c USES test_simulator)
cudacluster_test(snapshot SOURCES test_snapshot.c USES cc_scheduler)
