# Makes a Vagrant box from Debian's own cloud image, for the Vagrantfile. No registry is asked.
#
# The image has no user, so cloud-init makes Vagrant's from a small disc that is attached at boot.

require "digest"
require "fileutils"
require "json"
require "vagrant/util/downloader"

class DebianBox
  NAME = "fabriclab-debian-12"
  IMAGES = "https://cloud.debian.org/images/cloud/bookworm/latest"
  DISK_GB = 20
  CONTROLLER = "SATA"

  def initialize(folder, images)
    @folder, @images = folder, images
  end

  def file(provider)
    File.join(@folder, "#{NAME}-#{provider}.box")
  end

  def seed
    File.join(@folder, "cloud-init.iso")
  end

  # Makes whatever the machine's first boot lacks.
  def prepare(environment, provider)
    FileUtils.mkdir_p(@folder)
    make_seed(environment) unless File.exist?(seed)
    return if File.exist?(file(provider)) || environment.boxes.find(NAME, provider, ">= 0")

    environment.ui.info("Making a box from Debian's cloud image (once)")
    in_a_fresh_folder do |work|
      inside = provider == :libvirt ? for_libvirt(work) : for_virtualbox(work)
      run("tar", "-cf", "box.tar", "metadata.json", *inside, chdir: work)
      File.rename(File.join(work, "box.tar"), file(provider))
    end
  end

  private

  def make_seed(environment)
    key = File.read(Vagrant.source_root.join("keys", "vagrant.pub")).lines.map(&:strip)
    user = {name: "vagrant", shell: "/bin/bash", sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: key}
    in_a_fresh_folder do |work|
      File.write(File.join(work, "user-data"), "#cloud-config\n#{JSON.generate(users: [user])}\n")
      File.write(File.join(work, "meta-data"), JSON.generate("instance-id": "fabriclab"))
      options = {file_destination: Pathname.new(seed), volume_id: "cidata"}
      environment.host.capability(:create_iso, work, options)
    end
  end

  def for_libvirt(work)
    File.rename(download("qcow2", work), File.join(work, "box.img"))
    describe(work, provider: "libvirt", format: "qcow2", virtual_size: DISK_GB)
    ["box.img"]
  end

  def for_virtualbox(work)
    run("tar", "-xf", File.basename(download("tar.xz", work)), "disk.raw", chdir: work)
    manage = ->(*arguments) { run(vboxmanage, *arguments, chdir: work) }
    name, disk = "#{NAME}-#{Process.pid}", File.join(work, "disk.vdi")
    manage.("convertfromraw", "disk.raw", disk, "--format", "VDI")
    manage.("createvm", "--name", name, "--ostype", "Debian_64", "--basefolder", work, "--register")
    begin
      manage.("modifymedium", "disk", disk, "--resize", (DISK_GB * 1024).to_s)
      # The image writes to a serial console, and does not boot without one.
      manage.("modifyvm", name, "--ioapic", "on", "--uart1", "0x3F8", "4", "--uartmode1", "disconnected")
      manage.("storagectl", name, "--name", CONTROLLER, "--add", "sata", "--portcount", "2")
      manage.("storageattach", name, "--storagectl", CONTROLLER, "--port", "0", "--type", "hdd", "--medium", disk)
      manage.("export", name, "--output", "box.ovf")
    ensure
      manage.("unregistervm", name, "--delete")
    end
    describe(work, provider: "virtualbox")
    ["box.ovf", *Dir.glob("box*.vmdk", base: work)]
  end

  def download(suffix, work)
    name = "debian-12-generic-amd64.#{suffix}"
    sums, image = ["SHA512SUMS", name].map do |each|
      File.join(work, each).tap { |to| Vagrant::Util::Downloader.new("#{@images}/#{each}", to).download! }
    end
    listed = File.readlines(sums).map(&:split).include?([Digest::SHA512.file(image).hexdigest, name])
    listed ? image : abort("#{@images}/#{name} does not have the checksum in SHA512SUMS. Try again.")
  end

  def describe(work, **metadata)
    File.write(File.join(work, "metadata.json"), JSON.generate(metadata))
  end

  def vboxmanage
    installed = ENV["VBOX_MSI_INSTALL_PATH"] # Windows does not put it on the PATH
    installed ? File.join(installed, "VBoxManage.exe") : "VBoxManage"
  end

  def in_a_fresh_folder
    work = File.join(@folder, "work")
    FileUtils.rm_rf(work)
    FileUtils.mkdir_p(work)
    yield work
  ensure
    FileUtils.rm_rf(work)
  end

  def run(*command, **options)
    system(*command, **options) || abort("Making the box failed at: #{command.join(" ")}")
  end
end
