# Records each minitest test's result as it happens. Ruby loads this file through RUBYOPT.
#
# It requires no library, because Bundler has not chosen their versions yet. A record is one line of
# Base64 fields.
module BakeoffMinitest
  FOLDER = File.dirname(__FILE__)
  ROOT = Dir.pwd
  CLASS_NAME = Module.instance_method(:name)

  class << self
    def install(test_class)
      # Opened now, because tests may stub File. Forked workers append to it too.
      @records = File.open(File.join(FOLDER, "#{Process.pid}.records"), "ab")
      @records.sync = true
      test_class.prepend(Recording)
    end

    # Tests see the variable as the user set it, and the runs that they start are not recorded.
    def leave_environment
      return if @left

      @left = true
      options = ENV["RUBYOPT"].to_s.sub(/ ?-r\S*bakeoff_minitest\S*/, "")
      ENV["RUBYOPT"] = options.empty? ? nil : options
    end

    def record(test)
      return yield if Thread.current[:bakeoff_test] # a test is running tests of its own

      begin
        Thread.current[:bakeoff_test] = @has_run = true
        leave_environment
        identity = safely { identity_of(test) }
        return yield unless identity

        write("started", "", *identity)
        result = yield
        safely { write(outcome_of(result), result.failures.map(&:message).join("\n"), *identity) }
        result
      ensure
        Thread.current[:bakeoff_test] = nil
      end
    end

    # An error while the files load keeps minitest from running any test.
    def exiting(error)
      return if !@records || @has_run || error.nil? || error.is_a?(SystemExit)

      write("load_failed", "#{error.class}: #{error.message}", "", "", "")
    end

    private

    def identity_of(test)
      file = test.class.instance_method(test.name).source_location[0]
      [File.absolute_path(file, ROOT), test.class.name, test.name]
    end

    def outcome_of(result)
      return "passed" if result.passed?
      return "skipped" if result.skipped?

      result.error? ? "error" : "failed"
    end

    def write(*fields)
      safely { @records.write(fields.map { |field| [field.to_s].pack("m0") }.join(",") + "\n") }
    end

    # A failure to record must not change the outcome of the run.
    def safely
      yield
    rescue StandardError
      nil
    end
  end

  module Recording
    def run(*)
      BakeoffMinitest.record(self) { super }
    end
  end

  TracePoint.new(:end) do |trace|
    case CLASS_NAME.bind(trace.self).call
    when "Minitest::Test"
      install(trace.self)
      trace.disable
    when "RSpec::Core::Runner"
      leave_environment
      trace.disable
    end
  end.enable

  at_exit { exiting($!) }
end
