from lookalike.search.cpu.self_join import SelfJoin

Mutual = SelfJoin
