// One Reno transfer over a dumbbell in ns-3: the twin of `scenarios.tcp_dumbbell`.
// Takes the bytes to send. Prints the wall seconds of the traffic, its simulated seconds,
// and the data packets sent.
#include <chrono>
#include <iostream>

#include <ns3/applications-module.h>
#include <ns3/core-module.h>
#include <ns3/internet-module.h>
#include <ns3/point-to-point-module.h>
#include <ns3/traffic-control-module.h>

using namespace ns3;

static uint64_t wanted, received, packets;

static void OnSent(Ptr<const Packet> packet) { packets += packet->GetSize() > 100; }

static void OnReceived(Ptr<const Packet> packet, const Address &) {
  if ((received += packet->GetSize()) >= wanted) Simulator::Stop();
}

int main(int, char **arguments) {
  wanted = std::stoull(arguments[1]);
  Config::SetDefault("ns3::TcpL4Protocol::SocketType", TypeIdValue(TcpLinuxReno::GetTypeId()));
  Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(4148));
  // Just over the largest window: larger buffers only slow ns-3 down.
  Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(2 << 20));
  Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(2 << 20));

  NodeContainer nodes(4);
  InternetStackHelper().Install(nodes);
  Ipv4AddressHelper addresses("10.0.0.0", "255.255.255.0");
  Ipv4Address last;
  for (int hop = 0; hop < 3; hop++) {
    bool middle = hop == 1;
    PointToPointHelper link;
    link.SetDeviceAttribute("Mtu", UintegerValue(4200));
    link.SetDeviceAttribute("DataRate", StringValue(middle ? "100Mbps" : "400Mbps"));
    link.SetChannelAttribute("Delay", StringValue(middle ? "20ms" : "1us"));
    link.SetQueue("ns3::DropTailQueue", "MaxSize", StringValue(middle ? "500000B" : "16000000B"));
    NetDeviceContainer ends = link.Install(nodes.Get(hop), nodes.Get(hop + 1));
    last = addresses.Assign(ends).GetAddress(1);
    addresses.NewNetwork();
    TrafficControlHelper().Uninstall(ends);  // one drop-tail queue, as in the scenario
    if (hop == 0) ends.Get(0)->TraceConnectWithoutContext("MacTx", MakeCallback(OnSent));
  }
  Ipv4GlobalRoutingHelper::PopulateRoutingTables();

  InetSocketAddress target(last, 5001);
  PacketSinkHelper("ns3::TcpSocketFactory", target)
      .Install(nodes.Get(3))
      .Get(0)
      ->TraceConnectWithoutContext("Rx", MakeCallback(OnReceived));
  BulkSendHelper sender("ns3::TcpSocketFactory", target);
  sender.SetAttribute("MaxBytes", UintegerValue(wanted));
  sender.SetAttribute("SendSize", UintegerValue(128 << 10));
  sender.Install(nodes.Get(0));

  auto start = std::chrono::steady_clock::now();
  Simulator::Run();
  std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  std::cout << wall.count() << ' ' << Simulator::Now().GetSeconds() << ' ' << packets << '\n';
  return received < wanted;
}
