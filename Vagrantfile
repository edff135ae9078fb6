# A Debian machine with fabriclab set up in ~/fabriclab. See docs/install.md.

def setting(name, default = nil)
  value = ENV["FABRICLAB_#{name}"]
  value.nil? || value.empty? ? default : value
end

cpus = Integer(setting("CPUS", 2))
memory_mb = Integer(setting("MEMORY", 6144))
kernel = "kernel.tar.gz" # from `fabriclab kernel --export`; it saves the build

Vagrant.configure("2") do |config|
  config.vm.box = setting("BOX", "bento/debian-12")
  config.vm.box_url = setting("BOX_URL") if setting("BOX_URL")
  config.vm.box_check_update = false
  config.vm.hostname = "fabriclab"
  config.vm.network "forwarded_port", guest: 8000, host: 8000, host_ip: "127.0.0.1", auto_correct: true

  config.vm.provider "virtualbox" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.synced_folder ".", "/vagrant", type: "virtualbox"
  end

  config.vm.provider "libvirt" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    override.vm.box = setting("BOX", "debian/bookworm64")
    # libvirt's default is NFS, which needs a server on the host.
    override.vm.synced_folder ".", "/vagrant", type: "rsync", rsync__exclude: [".venv", ".git", "runs"]
  end

  import = File.exist?(File.join(__dir__, kernel)) ? " --import #{kernel}" : ""
  config.vm.provision "setup", type: "shell", privileged: false,
    inline: "bash /vagrant/scripts/provision#{import}"

  config.vm.provision "reports", type: "shell", privileged: false, run: "always", inline: <<~SHELL
    systemctl is-active --quiet fabriclab-reports ||
      sudo systemd-run --collect --unit fabriclab-reports --uid "$USER" \\
        python3 -m http.server 8000 --directory "$HOME/fabriclab/runs"
  SHELL

  config.vm.post_up_message = "Run `vagrant ssh`, then scripts/demo. Reports: http://localhost:8000"
end
