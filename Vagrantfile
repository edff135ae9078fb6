# A Debian machine with fabriclab set up in ~/fabriclab. See docs/install.md.

require_relative "scripts/debian_box"

def setting(name, default = nil)
  value = ENV["FABRICLAB_#{name}"]
  value.nil? || value.empty? ? default : value
end

cpus = Integer(setting("CPUS", 2))
memory_mb = Integer(setting("MEMORY", 6144))
kernel = "kernel.tar.gz" # from `fabriclab kernel --export`; it saves the build
own_box = setting("BOX") || setting("BOX_URL")
debian = DebianBox.new(File.join(__dir__, ".vagrant", "debian"), setting("IMAGES", DebianBox::IMAGES))
copied = {type: "rsync", rsync__exclude: [".venv", ".git", "runs"]}

Vagrant.configure("2") do |config|
  config.vm.box = setting("BOX", own_box ? "fabriclab-own" : DebianBox::NAME)
  config.vm.box_url = setting("BOX_URL") if setting("BOX_URL")
  config.vm.box_check_update = false
  config.vm.hostname = "fabriclab"
  config.vm.network "forwarded_port", guest: 8000, host: 8000, host_ip: "127.0.0.1", auto_correct: true

  unless own_box
    config.trigger.before :up do |trigger|
      trigger.ruby { |environment, machine| debian.prepare(environment, machine.provider_name) }
    end
  end

  config.vm.provider "virtualbox" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    # Debian's image has no guest additions, and so no shared folders.
    override.vm.synced_folder ".", "/vagrant", **(own_box ? {type: "virtualbox"} : copied)
    unless own_box
      override.vm.box_url = debian.file(:virtualbox)
      machine.check_guest_additions = false
      machine.customize ["storageattach", :id, "--storagectl", DebianBox::CONTROLLER, "--port", "1",
        "--type", "dvddrive", "--medium", debian.seed]
    end
  end

  config.vm.provider "libvirt" do |machine, override|
    machine.cpus = cpus
    machine.memory = memory_mb
    # libvirt's default is NFS, which needs a server on the host.
    override.vm.synced_folder ".", "/vagrant", **copied
    unless own_box
      override.vm.box_url = debian.file(:libvirt)
      machine.storage :file, device: :cdrom, path: debian.seed
    end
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
