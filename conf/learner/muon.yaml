optimizer: muon
